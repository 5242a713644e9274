#pragma once

#include <boost/intrusive/list.hpp>

#include "vm_profiler/base/locks.h"
#include "vm_profiler/discover/discovery.h"
#include "vm_profiler/interrupter.h"
#include "vm_profiler/sources/sample_source.h"
#include "vm_profiler/sources/signal/thread_sampler.h"

namespace vmp::internal {

// Samples the threads of this process that have registered, each from its own signal handler. A
// registration outlasts any one session. Any thread may call this, but no signal handler.
//
// A thread finds its registration through a thread-local, so a process has only one of these, and
// never destroys it.
class SignalSource final : public SampleSource {
 public:
  explicit SignalSource(Discovery& discovery);

  // These three are the functions of like name in profiler.h.
  Status RegisterThisThread(std::string_view name);
  void UnregisterThisThread();
  Status SetThreadSampled(ThreadId thread, bool sampled);
  // The calling thread need not be registered.
  static ThreadIdentity IdentifyThisThread();
  static std::string_view RegisteredNameOfThisThread();  // Empty if it is not registered.

  void Connect(SampleSink& sink, const ProfilerOptions& options) override;
  Result<Clock> Resume() override;
  void Pause() override;
  void ReportFailures() override;
  void Disconnect() override;

 private:
  // Invariant: `queue` and `sampler` change only under the mutex and while the thread is not armed,
  // so the listener's methods find them set and steady.
  struct RegisteredThread final : InterruptListener, boost::intrusive::list_base_hook<> {
    explicit RegisteredThread(SignalSource& owner) : source(owner) {}

    void OnInterrupt(const Context& context, nanoseconds weight) override;
    void OnKernelTime(const Context& context, nanoseconds time) override;
    void OnUnseenTime(Unseen reason, nanoseconds time) override;
    void OnFailure(const Error& error) override;

    SignalSource& source;
    ThreadIdentity identity{ThisThreadId(), ThisThreadSerial()};
    const ThreadStacks& stacks = ThisThreadStacks();
    SampleQueue* queue = nullptr;
    std::optional<ThreadSampler> sampler;
    std::string failure;
  };

  // These need the mutex.
  void Attach(RegisteredThread& thread);
  void Detach(RegisteredThread& thread);
  void ReportFailure(RegisteredThread& thread);
  void ForgetThisThread();

  void RepairChild();

  static constinit thread_local RegisteredThread* this_thread_;

  Discovery& discovery_;
  ThreadInterrupter interrupter_;
  ThreadExitHook exit_hook_;

  // `mutex_` guards these.
  boost::intrusive::list<RegisteredThread> threads_;
  SampleSink* sink_ = nullptr;  // Null while no session is connected.
  ProfilerOptions options_;
  QuickMutex mutex_{LockRank::kSignalSource, [this](bool /*was_held*/) { RepairChild(); }};
};

}  // namespace vmp::internal
