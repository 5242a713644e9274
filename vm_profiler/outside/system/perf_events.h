#pragma once

#include <thread>

#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/outside/system/inbox.h"

struct perf_event_attr;

namespace vmp::internal {

// The most that the kernel copies of a stack.
inline constexpr size_t kLargestPerfCopy = 65'528;

// One perf event, or the same one on every CPU. Destroying it ends the event, and all the copies
// that other threads have inherited.
class PerfEvent {
 public:
  void SetEnabled(bool enabled) const;
  std::vector<PerfEventId> ids() const;
  // How many of its records found no room. It is zero before Linux 6.0.
  uint64_t CountLost() const;

 private:
  friend class PerfEvents;

  std::vector<FileDescriptor> descriptors_;
};

// Opens perf events on other processes' threads, and moves their records to an inbox. A thread of
// its own does that whenever a ring fills up. One thread at a time may call it.
//
// An event that new threads inherit must be opened for each CPU, so there is one ring for each CPU,
// and all events share those. They take no descriptor, memory or signal of the program's.
class PerfEvents {
 public:
  enum class Begins : uint8_t { kNow, kAtExec, kWhenEnabled };

  // Without `for_samples`, the rings are small. A failure names its cause.
  static Result<std::unique_ptr<PerfEvents>> Create(bool for_samples, Inbox& inbox);
  PerfEvents(const PerfEvents&) = delete;
  PerfEvents& operator=(const PerfEvents&) = delete;
  ~PerfEvents();

  bool may_sample_kernel() const { return may_sample_kernel_; }
  size_t ring_bytes() const { return ring_bytes_; }
  size_t cpu_count() const { return rings_.size(); }

  // These three give nothing on failure, and set errno. The first two also cover the threads and
  // processes that `thread` goes on to create.
  //
  // Reports threads, exec and new code, and with `switches` each move on or off a CPU.
  std::optional<PerfEvent> Track(ThreadId thread, Begins begins, bool switches) const;
  std::optional<PerfEvent> Sample(ThreadId thread, Begins begins, nanoseconds period,
                                  size_t copy_size) const;
  // Sends the thread `signal` for each period that ends while it is in user space, until exec.
  std::optional<PerfEvent> Signal(ThreadId thread, Begins begins, nanoseconds period,
                                  int signal) const;

  void Drain();

 private:
  struct Ring {
    uint32_t cpu;
    FileDescriptor owner;  // An event on our own thread, which never fires.
    Mapping memory;
    nanoseconds last_time{};
  };

  explicit PerfEvents(Inbox& inbox) : inbox_(inbox) {}

  void ProbeFeatures();
  bool MapRings(size_t bytes);
  std::optional<PerfEvent> OpenOnEachCpu(perf_event_attr attributes, ThreadId thread) const;
  void Drain(Ring& ring);
  void DrainWhenWoken(const std::stop_token& stop);

  Inbox& inbox_;
  bool may_sample_kernel_ = false;
  bool has_build_ids_ = false;
  bool has_removal_on_exec_ = false;
  bool has_lost_counts_ = false;
  size_t ring_bytes_ = 0;
  std::vector<Ring> rings_;
  std::mutex drain_mutex_;
  std::vector<uint8_t> wrapped_record_;  // `drain_mutex_` guards it.
  FileDescriptor stop_signal_;
  std::jthread thread_;
};

}  // namespace vmp::internal
