#pragma once

#include <boost/intrusive/list.hpp>

#include "vm_profiler/base/locks.h"
#include "vm_profiler/discover/discovery.h"
#include "vm_profiler/interrupter.h"
#include "vm_profiler/sources/sample_source.h"
#include "vm_profiler/sources/signal/unregistered_threads.h"

namespace vmp::internal {

// Samples the threads of this process that have registered, or else all of them, each from its own
// signal handler. A registration outlasts any one session. Any thread may call this, but no signal
// handler.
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
  void FindThreads() override;
  void ReportFailures() override;
  void Disconnect() override;

 private:
  struct RegisteredThread final : ThreadListener, boost::intrusive::list_base_hook<> {
    RegisteredThread(SignalSource& owner, std::string name)
        : ThreadListener({ThisThreadId(), ThisThreadSerial(), std::move(name)}, ThisThreadStacks()),
          source(owner) {}

    SignalSource& source;
  };

  // It needs the mutex.
  void ForgetThisThread();

  void RepairChild(bool was_being_changed);

  static constinit thread_local RegisteredThread* this_thread_;

  Discovery& discovery_;
  ThreadInterrupter interrupter_;
  ThreadExitHook exit_hook_;

  // `mutex_` guards these.
  boost::intrusive::list<RegisteredThread> threads_;
  SampleSink* sink_ = nullptr;  // Null while no session is connected.
  ProfilerOptions options_;
  std::unique_ptr<UnregisteredThreads> unregistered_;  // Null unless they are being sampled.
  std::set<ThreadId> switched_off_;                    // Of those, in the present session.
  QuickMutex mutex_{LockRank::kSignalSource, [this](bool was_held) { RepairChild(was_held); }};
};

}  // namespace vmp::internal
