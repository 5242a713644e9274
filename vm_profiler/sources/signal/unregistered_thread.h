#pragma once

#include <atomic>
#include <memory>

#include "vm_profiler/sources/signal/interrupted_thread.h"
#include "vm_profiler/sources/signal/thread_mailboxes.h"
#include "vm_profiler/sources/thread_listener.h"
#include "vm_profiler/sources/unregistered_threads.h"

namespace vmp::internal {

// Samples a thread that has not registered. Only the thread itself can say where its stack and its
// records are. So it first gets a slow timer, whose signal makes it introduce itself, and the next
// Update starts the sampling. A thread that never runs costs no more than that timer.
//
// Invariant: the handler writes `introduction_` once and then sets `stage_` to kIntroduced. Update
// reads it after that, and sets kSampled once `interrupted_` is there for the handler to use. The
// methods need the source's mutex.
class UnregisteredThread final : SignalRecipient {
 public:
  // `is_new` says that all of the thread's CPU time so far belongs to the profile.
  UnregisteredThread(ThreadId id, const SamplingSetup& setup, bool is_new);
  ~UnregisteredThread();

  void Update(double first_period_share);
  void ReportFailure();
  // For the child of a fork, which may then only leak this.
  void DisownSources();

 private:
  enum class Stage : uint8_t { kUnknown, kIntroduced, kSampled };
  struct Introduction {
    const ThreadStacks* stacks = nullptr;
    uint64_t serial = 0;
    SystemThreadName name{};
  };

  void OnSignal(int signal, const siginfo_t& info, const void* ucontext) override;
  void Introduce();

  const OsThread thread_;
  const SamplingSetup& setup_;
  const nanoseconds cpu_time_at_start_;
  std::atomic<Stage> stage_{Stage::kUnknown};
  Introduction introduction_;
  std::unique_ptr<InterruptSource> first_timer_;
  std::unique_ptr<ThreadListener> listener_;
  std::unique_ptr<InterruptedThread> interrupted_;
  std::optional<ThreadMailbox> mailbox_;
};

}  // namespace vmp::internal
