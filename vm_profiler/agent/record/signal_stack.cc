#include "vm_profiler/agent/record/signal_stack.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "vm_profiler/os/raw_syscall_linux.h"
#include "vm_profiler/os/signals_linux.h"

namespace vmp::cli::agent {
namespace {

// The program's own SA_ONSTACK handlers run on it too. Untouched pages take no memory.
constexpr size_t kSize = size_t{256} << 10;
constexpr stack_t kNoStack{.ss_flags = SS_DISABLE};

struct SignalStacks {
  stack_t ours = kNoStack;
  stack_t programs = kNoStack;  // What the program believes that it has, while ours is in place.
};
[[gnu::tls_model("initial-exec")]] constinit thread_local SignalStacks stacks;

int Swap(const stack_t* wanted, stack_t* previous) {
  return static_cast<int>(internal::RawSyscall(SYS_sigaltstack, wanted, previous));
}

bool IsUsable(const stack_t& stack) {
  constexpr size_t kForHandler = 2560;
  return internal::RangeOf(stack).size >= internal::SmallestUsableSignalStack(kForHandler);
}

size_t GuardSize() { return static_cast<size_t>(getpagesize()); }

}  // namespace

bool ProvideSignalStack() {
  if (stacks.ours.ss_sp != nullptr) return true;
  void* memory = mmap(nullptr, GuardSize() + kSize, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return false;
  mprotect(memory, GuardSize(), PROT_NONE);
  stacks.ours = {.ss_sp = static_cast<char*>(memory) + GuardSize(), .ss_size = kSize};
  stack_t current{};
  Swap(nullptr, &current);
  return IsUsable(current) || Swap(&stacks.ours, &stacks.programs) == 0;
}

void ReleaseSignalStack() {
  const stack_t ours = std::exchange(stacks.ours, kNoStack);
  if (ours.ss_sp == nullptr) return;
  stack_t current{};
  Swap(nullptr, &current);
  // This fails if the thread is exiting from a handler, on this very stack. Leak the stack then.
  if (current.ss_sp == ours.ss_sp && Swap(&stacks.programs, nullptr) != 0) return;
  munmap(static_cast<char*>(ours.ss_sp) - GuardSize(), GuardSize() + kSize);
}

int ChangeSignalStack(const stack_t* wanted, stack_t* previous) {
  if (stacks.ours.ss_sp == nullptr) return Swap(wanted, previous);
  // The kernel is left to judge the request. No sample may come while a small stack is in place.
  const uint64_t all = UINT64_MAX;
  uint64_t mask = 0;
  internal::RawSyscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &mask, sizeof mask);
  stack_t before{};
  const int result = Swap(wanted, &before);
  if (before.ss_sp == stacks.ours.ss_sp) before = stacks.programs;
  if (result == 0 && wanted != nullptr && !IsUsable(*wanted)) Swap(&stacks.ours, &stacks.programs);
  internal::RawSyscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
  if (result == 0 && previous != nullptr) *previous = before;
  return result;
}

}  // namespace vmp::cli::agent
