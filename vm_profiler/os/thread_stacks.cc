#include "vm_profiler/os/thread_stacks.h"

namespace vmp {

// The abandoned coroutines' structures may be gone, so this goes by the stack pointer alone.
void Stack::LeaveAbandonedCoroutines() {
  ThreadStacks& thread = internal::ThisThreadStacksAsTheyAre();
  if (this == &thread.own) {
    thread.coroutine = nullptr;
  } else if (thread.coroutine != nullptr && bounds.Contains(internal::AddressInThisFrame())) {
    thread.coroutine = this;
  }
}

}  // namespace vmp
