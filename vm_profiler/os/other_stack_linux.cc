#include <sys/mman.h>
#include <ucontext.h>

#include <csignal>

#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/other_stack.h"

namespace vmp::internal {

// POSIX does not promise that these functions are safe in a handler. In glibc they only move
// registers and set the signal mask, and makecontext passes a whole pointer.
bool RunOnOtherStack(size_t stack_size, void (*function)(void* argument), void* argument) {
  // They lie above the stack, since the caller's may have no room for them.
  struct Contexts {
    ucontext_t caller, callee;
    sigset_t callers_mask;
  };
  constexpr size_t kGuardSize = size_t{64} << 10;
  const Mapping memory = Mapping::TryAnonymous(kGuardSize + stack_size + sizeof(Contexts));
  if (memory.bytes().empty()) return false;
  mprotect(memory.bytes().data(), kGuardSize, PROT_NONE);
  auto& [caller, callee, callers_mask] =
      *reinterpret_cast<Contexts*>(&memory.bytes()[kGuardSize + stack_size]);

  // Once the thread is off its alternate signal stack, the kernel takes that to be unused, and
  // would put another signal's frame over the handler that called us.
  sigfillset(&callee.uc_sigmask);
  pthread_sigmask(SIG_SETMASK, &callee.uc_sigmask, &callers_mask);
  getcontext(&callee);
  callee.uc_stack = {.ss_sp = &memory.bytes()[kGuardSize], .ss_size = stack_size};
  callee.uc_link = &caller;
  makecontext(&callee, reinterpret_cast<void (*)()>(function), 1, argument);
  swapcontext(&caller, &callee);
  pthread_sigmask(SIG_SETMASK, &callers_mask, nullptr);
  return true;
}

}  // namespace vmp::internal
