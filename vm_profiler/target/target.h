#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "codemap/unwind_rule.h"
#include "vm_profiler/os/jit_files.h"
#include "vm_profiler/os/mapped_range.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/threads.h"
#include "vm_profiler/target/held_file.h"

namespace vmp::internal {

class Image;

// A program or a library, as it lies in a process.
struct LoadedImage {
  bool IsSameLoad(const LoadedImage& other) const {
    return code == other.code && path_to_open == other.path_to_open && build_id == other.build_id;
  }

  std::string path;               // As the process knows it. This is the name that users see.
  std::string path_to_open;       // Empty for the vDSO, which has no file.
  Address bias;                   // What was added to the addresses in its file.
  AddressRange code;              // From its first executable segment to its last.
  std::vector<uint8_t> build_id;  // Empty if it has none.
  AddressRange unwind_index;      // Its table of functions. Empty if it has none.
  AddressRange dynamic_section;   // Empty if it has none.
  // Its parts that can be read. The first begins with the file's header.
  std::vector<AddressRange> readable_segments;
  // Only for the dynamic loader: the code that runs constructors, which has no unwind data.
  AddressRange loader_entry;
  // Null until the file has been looked for. It is then empty if the file is gone.
  std::shared_ptr<const HeldFile> file;
};

// How many images a process has ever loaded and unloaded.
struct LoaderCounts {
  uint64_t loads = 0;
  uint64_t unloads = 0;

  bool operator==(const LoaderCounts&) const = default;
};

struct ImageList {
  LoaderCounts counts;
  nanoseconds listed_at{};          // A later list never has an earlier time.
  std::vector<LoadedImage> images;  // In the order in which they were loaded, if that is known.
};

// From unwind data that a JIT has given to the system.
struct RegisteredRule {
  UnwindRule rule;
  size_t function_size = 0;
};

// The process that is being profiled, which may be ours or another. Code in later folders asks this
// rather than the system, and so works on either. Any thread may call it, but no signal handler.
class Target : public MemoryReader {
 public:
  virtual ProcessId id() const = 0;
  virtual std::string ProgramName() const = 0;
  virtual std::vector<ThreadId> ListThreads() const = 0;
  virtual ListingScope listing_scope() const = 0;
  // Calls `visit` with each executable mapping, and perhaps with others, in ascending order and for
  // as long as that returns true.
  virtual void ForEachMapping(const std::function<bool(const MappedRange&)>& visit) const = 0;

  // These two may wait for the dynamic loader, so their caller must hold no lock. The first is a
  // quick way to learn whether the second would give anything new.
  virtual LoaderCounts CountLoads() = 0;
  virtual ImageList ListImages() = 0;
  // Sets the `file` of an image that was listed without one, and may make its path absolute.
  virtual void FindFile(LoadedImage& image) = 0;
  // Copies a part of one of an image's readable segments. The result is empty if the range is in
  // none, or if the image has been unloaded.
  virtual std::vector<uint8_t> CopyFromImage(const LoadedImage& image, AddressRange range) = 0;

  // Where the targets that share a file keep the first image that was opened from it, so that the
  // others need not study the file again. Null if it is not shared.
  virtual std::shared_ptr<const Image>* FirstImageOf(const HeldFile& /*file*/) { return nullptr; }

  // Asks a system that keeps JITs' unwind data, as Windows does. It may wait for a lock of the
  // system's, so no thread may be suspended.
  virtual std::optional<RegisteredRule> FindRegisteredRule(Address /*address*/) const {
    return std::nullopt;
  }
};

}  // namespace vmp::internal
