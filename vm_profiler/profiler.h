// The process's profiler. Any thread may call any of these at any time, but no signal handler may.
#pragma once

#include <cstddef>
#include <string_view>

#include "codemap/code_map.h"
#include "vm_profiler/interrupter.h"
#include "vm_profiler/profile.h"
#include "vm_profiler/stacks.h"

namespace vmp {

// The code map that the profiler reads. It is never destroyed. Keep it up to date whether or not a
// profile is running, so that one can start at any time.
CodeMap& ProcessCodeMap();

// Has the calling thread sampled, in this profile and later ones, until it exits or unregisters.
// With no name it keeps the one it has, at first the system's. Repeating the call is cheap.
Status RegisterThisThread(std::string_view name = {});
void UnregisterThisThread();
// Switches a registered thread off, or on again.
Status SetThreadSampled(ThreadId thread, bool sampled);

inline constexpr size_t kLargestMaxDepth = size_t{1} << 20;
inline constexpr size_t kLargestBufferBytes = size_t{1} << 30;

struct ProfilerOptions {
  Clock clock = Clock::kCpu;
  uint32_t hz = 1000;
  int signal = 0;  // 0 for SIGPROF.
  size_t max_depth = kDefaultMaxDepth;
  // For each thread's samples on their way to the collector. A frame takes 16 bytes.
  size_t buffer_bytes = size_t{160} << 10;
  // A flight recorder: if not zero, what is older than this is dropped.
  std::chrono::nanoseconds keep_last{0};
  // Reading symbols can take seconds. Without this, call NameNativeCode on the profiles you keep.
  bool name_native_code = true;
  // Follows the process's perf map or jitdump, for a JIT that does not register its code with us.
  bool read_jit_listings = false;
};

// One profile runs at a time. The child of a fork has none running.
Status StartProfiling(const ProfilerOptions& options = {});
// These cover allocation samples too. Pausing twice, or resuming twice, does nothing.
Status PauseProfiling();
Status ResumeProfiling();
// Both return what was recorded since the start or the last snapshot, so each sample is in exactly
// one profile. Memory grows with the samples in between, and no further.
Result<Profile> TakeSnapshot();
Result<Profile> StopProfiling();

// Something that the VM did, such as a compilation or a collection.
struct Marker {
  std::string_view name;
  std::string_view detail;
  // With this, it is an interval that ends now. Otherwise it is an instant.
  std::optional<std::chrono::steady_clock::time_point> start;
  bool with_stack = false;
};

// Adds a marker to the calling thread, registered or not. It takes a lock while a profile is
// running, and does nothing otherwise.
void AddMarker(const Marker& marker);

// An interval marker for a scope. The text must outlast it.
class ScopedMarker {
 public:
  explicit ScopedMarker(std::string_view name, std::string_view detail = {},
                        bool with_stack = false)
      : marker_{name, detail, std::chrono::steady_clock::now(), with_stack} {}
  // A temporary would not.
  ScopedMarker(std::string_view, std::same_as<std::string> auto&&, bool = false) = delete;
  ScopedMarker(const ScopedMarker&) = delete;
  ScopedMarker& operator=(const ScopedMarker&) = delete;
  [[gnu::always_inline]] ~ScopedMarker() { AddMarker(marker_); }

 private:
  Marker marker_;
};

// Sets a level, such as the size of the heap. Each profile begins with the latest. It takes a lock.
void SetCounter(std::string_view name, int64_t value, CounterUnit unit = CounterUnit::kNumber);

// Gives the text of a file that regions name, for viewers to show. With no text, forgets the file.
void SetScriptSource(std::string_view file, std::string_view text);

}  // namespace vmp
