// Lets the signal handler find its work on a thread that has never called us, and so has nothing in
// its thread-locals.
#pragma once

#include <atomic>
#include <csignal>

#include "vm_profiler/interrupter.h"

namespace vmp::internal {

class SignalRecipient {
 public:
  // Runs in the thread's own signal handler.
  virtual void OnSignal(int signal, const siginfo_t& info, const void* ucontext) = 0;

 protected:
  ~SignalRecipient() = default;
};

// Only one thread at a time may construct or destroy any of these.
//
// Invariant: slots are never freed or unlinked, so a handler can always follow the links. The
// handler sets a slot's `users` and then reads its `thread` again, and the destructor clears
// `thread` and then waits for `users` to be zero. All four are sequentially consistent, so either
// the handler backs off or the destructor waits for it.
class ThreadMailbox {
 public:
  ThreadMailbox(ThreadId thread, SignalRecipient& recipient);
  ThreadMailbox(const ThreadMailbox&) = delete;
  ThreadMailbox& operator=(const ThreadMailbox&) = delete;
  // Once this returns, the recipient is not running and will not run.
  ~ThreadMailbox();

  // Passes a signal to the calling thread's recipient, if it has one. Async-signal-safe.
  static void Deliver(int signal, const siginfo_t& info, const void* ucontext);
  // For the child of a fork, which may then only leak the mailboxes that it has inherited.
  static void CloseAllAfterFork();

 private:
  struct Slot;
  struct Table;

  static Slot& FreeSlotFor(ThreadId thread);

  static constinit Table table_;
  Slot& slot_;
};

}  // namespace vmp::internal
