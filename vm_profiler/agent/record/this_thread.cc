#include "vm_profiler/agent/record/this_thread.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>

extern "C" void* __libc_stack_end;  // NOLINT(*-reserved-identifier)

namespace vmp::cli::agent {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local AgentThread this_thread;

// The bounds need not be exact, since a copy is made only of what proves to be readable.
AgentThread& Begin(Address top, size_t size) {
  constexpr size_t kLargestStack = size_t{4} << 30;
  const size_t believed = std::min({size, kLargestStack, top.value()});
  this_thread.bare_stacks.own.bounds = {top - believed, believed};
  return AgentThread::ContinueAfterFork();
}

// glibc keeps the descriptor of any thread but the first at the top of its stack.
Address TopOfThreadStack() { return Address(pthread_self()); }

}  // namespace

AgentThread& AgentThread::This() {
  constexpr size_t kUsualStackSize = size_t{8} << 20;
  return this_thread.id != ThreadId{} ? this_thread : Begin(TopOfThreadStack(), kUsualStackSize);
}

AgentThread& AgentThread::BeginMainThread() {
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  return Begin(Address::Of(__libc_stack_end) + 2 * kWordSize, limit.rlim_cur);
}

// The thread's locals lie between its frames and its descriptor, and may be large. Leaving them out
// keeps the copies small.
AgentThread& AgentThread::BeginThread(size_t stack_size) {
  constexpr size_t kRoomForOuterFrames = 2048;
  const Address top = internal::AddressInThisFrame() + 1 + kRoomForOuterFrames;
  return Begin(std::min(top, TopOfThreadStack()), stack_size);
}

AgentThread& AgentThread::ContinueAfterFork() {
  this_thread.id = ThisThreadId();
  this_thread.thread_pointer = Address::Of(__builtin_thread_pointer());
  return this_thread;
}

}  // namespace vmp::cli::agent
