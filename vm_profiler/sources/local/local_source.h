#pragma once

#include <boost/intrusive/list.hpp>

#include "vm_profiler/base/locks.h"
#include "vm_profiler/discover/discovery.h"
#include "vm_profiler/interrupter.h"
#include "vm_profiler/sources/sample_source.h"
#include "vm_profiler/sources/thread_listener.h"
#include "vm_profiler/sources/unregistered_threads.h"

namespace vmp::internal {

// Samples the threads of this process that have registered, or else all of them, through a
// ThreadInterrupter. A registration outlasts any one session. Any thread may call this, but no
// signal handler. It is never destroyed, since threads call it as they exit.
class LocalSource final : public SampleSource {
 public:
  explicit LocalSource(Discovery& discovery);

  // These three are the functions of like name in profiler.h.
  Status RegisterThisThread(std::string_view name);
  void UnregisterThisThread();
  Status SetThreadSampled(ThreadId thread, bool sampled);
  // The calling thread need not be registered.
  ThreadIdentity IdentifyThisThread() const;
  std::string_view RegisteredNameOfThisThread() const;  // Empty if it is not registered.

  void Connect(SampleSink& sink, const ProfilerOptions& options) override;
  Result<Clock> Resume() override;
  void Pause() override;
  void FindThreads() override;
  void ReportFailures() override;
  void Disconnect() override;

 private:
  struct RegisteredThread final : ThreadListener, boost::intrusive::list_base_hook<> {
    RegisteredThread(LocalSource& owner, std::string name)
        : ThreadListener({ThisThreadId(), ThisThreadSerial(), std::move(name)}, ThisThreadStacks()),
          source(owner) {}

    LocalSource& source;
  };

  // Null unless it has registered.
  RegisteredThread* this_thread() const {
    return static_cast<RegisteredThread*>(exit_hook_.value_of_this_thread());
  }

  // Both are for the calling thread, and the second needs the mutex.
  void Unregister(RegisteredThread& thread);
  void Forget(RegisteredThread& thread);

  void RepairChild(bool was_being_changed);

  Discovery& discovery_;
  ThreadInterrupter interrupter_;
  ThreadExitHook exit_hook_;

  // `mutex_` guards these.
  boost::intrusive::list<RegisteredThread> threads_;
  SampleSink* sink_ = nullptr;  // Null while no session is connected.
  ProfilerOptions options_;
  std::unique_ptr<UnregisteredThreads> unregistered_;  // Null unless they are being sampled.
  std::set<ThreadId> switched_off_;                    // Of those, in the present session.
  QuickMutex mutex_{LockRank::kLocalSource, [this](bool was_held) { RepairChild(was_held); }};
};

}  // namespace vmp::internal
