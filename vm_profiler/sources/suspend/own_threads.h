#pragma once

#include <list>

#include "vm_profiler/base/locks.h"
#include "vm_profiler/sources/suspend/sampler_thread.h"
#include "vm_profiler/sources/suspend/watched_thread.h"

namespace vmp::internal {

// A thread of this process, and its listener. It hides the system's stack from the listener if the
// VM has declared that.
class OwnThread final : InterruptListener {
 public:
  OwnThread(ThreadId id, InterruptListener& listener) : watched(id, *this), listener_(listener) {}

  WatchedThread watched;
  bool is_enabled = true;

 private:
  Context WithFiberOnly(Context context) const;

  void OnInterrupt(const Context& context, nanoseconds weight) override;
  void OnKernelTime(const Context& context, nanoseconds time) override;
  void OnUnseenTime(Unseen reason, nanoseconds time) override;
  void OnFailure(const Error& error) override;

  InterruptListener& listener_;
};

// Some threads of this process that are sampled by one clock and at one rate. Any thread may call
// it, but no listener.
//
// Invariant: one mutex guards every group, and the sampler holds it throughout a round. So no
// thread is suspended while it holds that, and once a method has returned, the listeners that it
// has switched off are not running.
class OwnThreads {
 public:
  OwnThreads();
  OwnThreads(const OwnThreads&) = delete;
  OwnThreads& operator=(const OwnThreads&) = delete;
  ~OwnThreads();

  // Fails if the thread is in the group already.
  Status Add(ThreadId thread, InterruptListener& listener);
  void Remove(ThreadId thread);
  static void OnThisThreadExiting();  // Removes it from every group.
  Status SetEnabled(ThreadId thread, bool enabled);

  // `clock` is kWall or kCpuTimer.
  Status Start(Clock clock, uint32_t hz);
  void Stop();

  // Whether it is the sampler or one of its guards, or was in a group and is on its way out.
  static bool IsToBeLeftAlone(ThreadId id, HANDLE thread);

 private:
  struct Shared;

  // These need the mutex.
  std::list<OwnThread>::iterator Find(ThreadId thread);
  void Erase(ThreadId thread);
  void Update(OwnThread& thread);
  void RunRoundIfDue();

  Shared& shared_;
  std::list<OwnThread> threads_;
  std::optional<Clock> clock_;  // None while it is stopped.
  Rounds rounds_;
};

}  // namespace vmp::internal
