#pragma once

#include <array>
#include <string>
#include <vector>

#include "vm_profiler/os/mapping.h"
#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

// The file of a program or a library, held so that nothing which happens to its path matters. It
// keeps no descriptor. It is immutable, and any thread may use it.
//
// A small file is copied. A larger one is mapped, and so changes if it is rewritten in place, and
// faults where it has been cut short. So reads go through the kernel, and whoever has read asks
// afterwards whether the file is still the one that was opened.
class HeldFile final : public MemoryReader {
 public:
  // Fails unless the path leads to a regular file.
  static Result<HeldFile> Open(const std::string& path);
  static HeldFile CopyOf(std::span<const uint8_t> bytes);
  HeldFile() = default;  // Stands for a file that is gone.

  size_t size() const { return size_; }
  uint64_t inode() const { return stamp_.inode; }
  // Differs between two files, and between two versions of one.
  uint64_t fingerprint() const;

  // Takes an offset for an address.
  bool Read(Address from, std::span<uint8_t> to) const override;
  // Empty if any of it cannot be read.
  std::vector<uint8_t> Copy(uint64_t offset, uint64_t size) const;
  // For unwind data, which a signal handler has to read in place. Call IsIntact before each use.
  std::span<const uint8_t> View(uint64_t offset, uint64_t size) const;

  // Whether both ends of the file are as they were. They hold its build id and the places of its
  // sections. Async-signal-safe.
  bool IsIntact() const;
  bool is_copy() const { return ends_.empty(); }
  // Whether the file on disk has been written to. With no build id, that is the only sign of a
  // change that moved nothing.
  bool WasWrittenTo() const;
  // Whether its path still leads to it, as it was.
  bool IsUnchangedAtItsPath() const;

 private:
  struct Stamp {
    bool operator==(const Stamp&) const = default;

    uint64_t device = 0;
    uint64_t inode = 0;
    uint64_t size = 0;
    nanoseconds written_at{};
  };
  static constexpr size_t kBytesAtEachEnd = 1024;
  // Copying more would delay the start of a profile, and add to the host's memory.
  static constexpr size_t kLargestCopy = size_t{512} << 10;

  static Mapping RoomFor(size_t size);
  bool KeepEnds();

  static Stamp StampOf(const auto& status);
  Stamp StampAtPath() const;

  std::string path_;
  Stamp stamp_;
  size_t size_ = 0;
  Mapping bytes_;
  std::vector<uint8_t> ends_;  // Empty if `bytes_` is a copy.
};

}  // namespace vmp::internal
