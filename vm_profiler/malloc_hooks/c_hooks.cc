#include <malloc.h>

#include <cerrno>
#include <cstdlib>

#include "vm_profiler/malloc_hooks/next_allocator.h"
#include "vm_profiler/malloc_hooks/watch.h"

#ifndef VMP_SANITIZER_OWNS_MALLOC

using namespace vmp;
using namespace vmp::malloc_hooks;

namespace {

// A realloc counts as a free and a new block, whether or not the block moves.
[[gnu::noinline]] void* ReallocateWatched(void* old, size_t size, Address caller) {
  hook_support::LiveBlock* record =
      hook_support::native_heap.MayBeSampled(old) ? hook_support::DetachNative(old) : nullptr;
  void* block = InAllocator([&] { return Next().realloc(old, size); });
  if (record != nullptr)
    hook_support::SettleNative(record, /*was_freed=*/block != nullptr || size == 0);
  Count(block, size, caller);
  return block;
}

[[gnu::always_inline]] inline void* Reallocate(void* old, size_t size) {
  if (!IsWatched()) return Next().realloc(old, size);
  return ReallocateWatched(old, size, Address::Of(__builtin_return_address(0)));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

void* malloc(size_t size) noexcept { return Allocate(size, Next().malloc, size); }

void free(void* block) noexcept { Free(Next().free, block); }

// The product needs no overflow check: if it overflows, calloc fails and nothing is counted.
void* calloc(size_t count, size_t size) noexcept {
  return Allocate(count * size, Next().calloc, count, size);
}

void* realloc(void* old, size_t size) noexcept { return Reallocate(old, size); }

void* reallocarray(void* old, size_t count, size_t size) noexcept {
  if (!__builtin_mul_overflow(count, size, &size)) return Reallocate(old, size);
  errno = ENOMEM;
  return nullptr;
}

void* memalign(size_t alignment, size_t size) noexcept {
  return Allocate(size, Next().memalign, alignment, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return Allocate(size, Next().aligned_alloc, alignment, size);
}

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  if (!IsWatched()) return Next().posix_memalign(block, alignment, size);
  const int failure = InAllocator([&] { return Next().posix_memalign(block, alignment, size); });
  if (failure == 0) Count(*block, size, Address::Of(__builtin_return_address(0)));
  return failure;
}

void* valloc(size_t size) noexcept { return Allocate(size, Next().valloc, size); }

void* pvalloc(size_t size) noexcept { return Allocate(size, Next().pvalloc, size); }

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#endif
