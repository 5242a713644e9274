// The process's profiler. Any thread may call any of these at any time, but no signal handler may.
#pragma once

#include <cstddef>
#include <string_view>

#include "codemap/code_map.h"
#include "vm_profiler/interrupter.h"
#include "vm_profiler/profile.h"
#include "vm_profiler/stacks.h"

namespace vmp {

// Returns the code map that the profiler reads. It is never destroyed. Keep it up to date whether
// or not a profile is running, so that one can start at any time.
CodeMap& ProcessCodeMap();

// Registers the calling thread for sampling, in the current profile and later ones, until it exits
// or unregisters. If `name` is empty, the thread keeps its current name, which at first is the
// system's. Repeating the call is cheap.
Status RegisterThisThread(std::string_view name = {});
void UnregisterThisThread();
// Switches the sampling of a registered thread off, or on again. While a profile samples all
// threads, this works for the others too, until that profile stops.
Status SetThreadSampled(ThreadId thread, bool sampled);

inline constexpr size_t kLargestMaxDepth = size_t{1} << 20;
inline constexpr size_t kLargestBufferBytes = size_t{1} << 30;

struct ProfilerOptions {
  Clock clock = Clock::kCpu;
  uint32_t hz = 1000;
  int signal = 0;  // 0 for SIGPROF.
  size_t max_depth = kDefaultMaxDepth;
  // The size of each thread's ring, which holds its samples until the collector takes them. A frame
  // takes 16 bytes.
  size_t buffer_bytes = size_t{160} << 10;
  // If this is not zero, the profile is a flight recorder: it drops whatever is older than this.
  std::chrono::nanoseconds keep_last{0};
  // Whether snapshots look up native symbols, which can take seconds. If you turn this off, call
  // NameNativeCode on the profiles that you keep.
  bool name_native_code = true;
  // Whether to read the process's perf map or jitdump as it grows, for a JIT that does not register
  // its code in the code map.
  bool read_jit_listings = false;
  // Whether to sample the threads that have not registered too. Each is found within some tens of
  // milliseconds. docs/sampling.md says what they must put up with.
  bool sample_all_threads = false;
  // Whether to copy the machine code that samples are in, so that its hot instructions can be
  // shown.
  bool keep_code = false;
};

// Only one profile can run at a time. In the child of a fork, no profile is running.
Status StartProfiling(const ProfilerOptions& options = {});
// Pausing stops both time and allocation samples. Pausing or resuming twice does nothing.
Status PauseProfiling();
Status ResumeProfiling();
// Both return what was recorded since the start or the last snapshot, so each sample is in exactly
// one profile. Memory use depends on the samples since the last snapshot, not on the whole run.
//
// If either runs out of memory, the samples are kept. The next snapshot or stop returns them, even
// after a failed stop, unless another profile has been started since.
Result<Profile> TakeSnapshot();
Result<Profile> StopProfiling();

// Something that the VM did, such as a compilation or a collection.
struct Marker {
  std::string_view name;
  std::string_view detail;
  // If this is set, the marker is an interval from `start` until now. Otherwise it is an instant.
  std::optional<std::chrono::steady_clock::time_point> start;
  bool with_stack = false;
};

// Adds a marker to the calling thread, registered or not. It takes a lock while a profile is
// running, and does nothing otherwise.
void AddMarker(const Marker& marker);

// Adds an interval marker that covers a scope. The text is not copied until the scope ends, so it
// must outlive this object.
class ScopedMarker {
 public:
  explicit ScopedMarker(std::string_view name, std::string_view detail = {},
                        bool with_stack = false)
      : marker_{name, detail, std::chrono::steady_clock::now(), with_stack} {}
  // Keeps a copy of a temporary string, which would be destroyed before the marker is recorded.
  template <typename Name = std::string_view, typename Detail = std::string_view>
    requires internal::TemporaryText<Name> || internal::TemporaryText<Detail>
  explicit ScopedMarker(Name&& name, Detail&& detail = {}, bool with_stack = false)
      : text_(std::forward<Name>(name), std::forward<Detail>(detail)),
        marker_{text_.first(), text_.second(), std::chrono::steady_clock::now(), with_stack} {}
  ScopedMarker(const ScopedMarker&) = delete;
  ScopedMarker& operator=(const ScopedMarker&) = delete;
  VMP_ALWAYS_INLINE ~ScopedMarker() { AddMarker(marker_); }

 private:
  internal::KeptText text_;
  Marker marker_;
};

// Sets a counter's level, such as the size of the heap. The level is remembered, so later profiles
// begin with it. This takes a lock.
void SetCounter(std::string_view name, int64_t value, CounterUnit unit = CounterUnit::kNumber);

// Supplies the text of a source file that regions refer to, for viewers to show. Empty text removes
// the file.
void SetScriptSource(std::string_view file, std::string_view text);

}  // namespace vmp
