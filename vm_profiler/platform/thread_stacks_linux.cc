#include <pthread.h>

#include <algorithm>

#include "vm_profiler/stacks.h"

namespace vmp {
namespace {

// Empty if the system will not say, and then walks end with kUnknownStack.
AddressRange ThisThreadStackBounds() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* low = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &low, &size);
  pthread_attr_destroy(&attributes);
  // With no stack limit, the main thread's bounds reach down to whatever is mapped next, which may
  // grow into them.
  constexpr size_t kMaxSize = size_t{4} << 30;
  const size_t believed = std::min(size, kMaxSize);
  return {Address::Of(low) + (size - believed), believed};
}

}  // namespace

ThreadStacks& ThisThreadStacks() {
  // It has no destructor, so it stays usable while the thread's other locals are destroyed.
  static constinit thread_local ThreadStacks stacks;
  if (stacks.own.bounds.size == 0) stacks.own.bounds = ThisThreadStackBounds();
  return stacks;
}

}  // namespace vmp
