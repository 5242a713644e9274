// How the child of a fork comes to find our data whole.
//
// The usual way is a fork handler that takes every mutex. That deadlocks with the host's own
// handlers in one order or the other: the host may call us under a lock that its handler takes, and
// we call its malloc, whose lock another handler takes. No order of registration suits both.
//
// So no mutex is held across a fork. A fork waits for each holder to leave, and keeps new ones out,
// but either wait ends after some milliseconds. That is nearly always enough. When it is not, the
// child is told which mutexes were held, and repairs what they guard.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

namespace vmp::internal {

// None of this is async-signal-safe. One of these must not be on a stack, since the child of a fork
// reuses the stacks of the threads that it does not have.
class ForkAwareMutex {
 public:
  enum class Holders : uint8_t {
    kQuick,  // A fork waits for them.
    kSlow,   // They may be parsing a file, so a fork does not.
  };
  // Runs in the child of each fork, where the mutex is free. If it `was_held`, what it guards may
  // be half changed, and must be neither used nor destroyed. The function may not lock, allocate
  // or free, since another fork handler may still hold the host's malloc.
  using RepairChild = std::function<void(bool was_held)>;

  ForkAwareMutex(Holders holders, RepairChild repair_child);
  ForkAwareMutex(const ForkAwareMutex&) = delete;
  ForkAwareMutex& operator=(const ForkAwareMutex&) = delete;
  ~ForkAwareMutex();

  void lock();
  void unlock();

 private:
  friend class ForkHandlers;

  std::mutex mutex_;
  // Unlike `mutex_`, this is never set by a thread that then backs off for a fork.
  std::atomic<bool> is_held_{false};
  const Holders holders_;
  const RepairChild repair_child_;
  std::atomic<ForkAwareMutex*> next_{nullptr};
};

// For a RepairChild: puts a new object in the place of one that must not be destroyed.
template <typename Value>
void Abandon(Value& value) {
  std::construct_at(&value);
}

// Hold this around a call that takes the dynamic loader's lock. The C library leaves that lock held
// in the child of a fork, and nothing can repair it. So a fork and such a call wait up to a second
// for each other. Any number of threads may hold one.
class ScopedLoaderCall {
 public:
  ScopedLoaderCall();
  ScopedLoaderCall(const ScopedLoaderCall&) = delete;
  ScopedLoaderCall& operator=(const ScopedLoaderCall&) = delete;
  ~ScopedLoaderCall();
};

// Lets a thread of our own stay out of the loader for however long a fork takes.
bool IsForkUnderWay();

}  // namespace vmp::internal
