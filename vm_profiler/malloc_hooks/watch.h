// The code that every hook runs around its call to the real allocator. With sampling off, it costs
// one load and a jump.
#pragma once

#include "vm_profiler/alloc/hook_support.h"

#pragma GCC visibility push(hidden)
namespace vmp::malloc_hooks {

inline bool IsWatched() {
  return hook_support::native_heap.watched.load(std::memory_order_relaxed);
}

// Counts a block that has just been allocated, and samples it if the countdown says so.
inline void Count(const void* block, size_t size, Address caller) {
  if (hook_support::own_work_depth != 0) return;
  const auto generation = hook_support::native_heap.generation.load(std::memory_order_relaxed);
  if (block != nullptr && !hook_support::native_countdown.Passes(generation, size)) [[unlikely]] {
    hook_support::SampleNative(block, size, caller);
  }
}

// Calls the real allocator, marked as the profiler's own work. An allocator may call its own public
// functions, as new calls malloc, and the block would otherwise be counted twice.
inline auto InAllocator(const auto& call) {
  const hook_support::ScopedOwnWork own_work;
  return call();
}

template <typename Function, typename... Arguments>
[[gnu::noinline]] void* AllocateWatched(
    Address caller, size_t size, Function* allocate,
    Arguments... arguments) noexcept(noexcept(allocate(arguments...))) {
  void* block = InAllocator([&] { return allocate(arguments...); });
  Count(block, size, caller);
  return block;
}

// This must be inlined into the hook, so that the return address is that of the hook's caller. The
// sample's stack begins there.
[[gnu::always_inline]] inline void* Allocate(size_t size, auto* allocate, auto... arguments) {
  if (!IsWatched()) [[likely]]
    return allocate(arguments...);
  return AllocateWatched(Address::Of(__builtin_return_address(0)), size, allocate, arguments...);
}

// Frees are recorded even during the profiler's own work, which can free one of the program's
// blocks, such as a string that was moved into the code map.
[[gnu::noinline]] void FreeWatched(void* block, auto* release, auto... rest) noexcept {
  if (hook_support::native_heap.MayBeSampled(block)) [[unlikely]]
    hook_support::FreeNative(block);
  InAllocator([&] { release(block, rest...); });
}

[[gnu::always_inline]] inline void Free(auto* release, void* block, auto... rest) {
  if (!IsWatched()) [[likely]]
    return release(block, rest...);
  FreeWatched(block, release, rest...);
}

}  // namespace vmp::malloc_hooks
#pragma GCC visibility pop
