// Finds the real allocator, to which the hooks forward: the C library's, or the program's own.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>

// A sanitizer's runtime calls malloc before instrumented code can run, so a sanitized build leaves
// the hooks out.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(__SANITIZE_HWADDRESS__)
#define VMP_SANITIZER_OWNS_MALLOC
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) || \
    __has_feature(memory_sanitizer) || __has_feature(hwaddress_sanitizer)
#define VMP_SANITIZER_OWNS_MALLOC
#endif
#endif

#pragma GCC visibility push(hidden)
namespace vmp::malloc_hooks {

// The mangled names of every replaceable operator new and delete.
inline constexpr std::array kOperators = {"_Znwm",
                                          "_ZnwmRKSt9nothrow_t",
                                          "_ZnwmSt11align_val_t",
                                          "_ZnwmSt11align_val_tRKSt9nothrow_t",
                                          "_Znam",
                                          "_ZnamRKSt9nothrow_t",
                                          "_ZnamSt11align_val_t",
                                          "_ZnamSt11align_val_tRKSt9nothrow_t",
                                          "_ZdlPv",
                                          "_ZdlPvm",
                                          "_ZdlPvRKSt9nothrow_t",
                                          "_ZdlPvSt11align_val_t",
                                          "_ZdlPvmSt11align_val_t",
                                          "_ZdlPvSt11align_val_tRKSt9nothrow_t",
                                          "_ZdaPv",
                                          "_ZdaPvm",
                                          "_ZdaPvRKSt9nothrow_t",
                                          "_ZdaPvSt11align_val_t",
                                          "_ZdaPvmSt11align_val_t",
                                          "_ZdaPvSt11align_val_tRKSt9nothrow_t"};

// The real allocator's functions. They are noexcept so that a hook, which is noexcept itself, can
// make a tail call to one.
struct Allocator {
  void* (*malloc)(size_t) noexcept;
  void* (*calloc)(size_t, size_t) noexcept;
  void* (*realloc)(void*, size_t) noexcept;
  void (*free)(void*) noexcept;
  void* (*memalign)(size_t, size_t) noexcept;
  void* (*aligned_alloc)(size_t, size_t) noexcept;
  int (*posix_memalign)(void**, size_t, size_t) noexcept;
  void* (*valloc)(size_t) noexcept;
  void* (*pvalloc)(size_t) noexcept;
  // These follow the order of kOperators. They are null until they have been looked up, and stay
  // null in a program whose C++ library is linked statically.
  std::array<void (*)(), kOperators.size()> operators;
};

// Invariant: `next_allocator` starts out pointing to stubs that call FindNextAllocator. That call
// happens in the process's first allocation, before it can have a second thread.
extern constinit std::atomic<const Allocator*> next_allocator;
inline const Allocator& Next() { return *next_allocator.load(std::memory_order_acquire); }

// Looks up the real allocator, once. Returns false if it is called again from within that lookup,
// which happens when dlsym allocates.
bool FindNextAllocator();

}  // namespace vmp::malloc_hooks
#pragma GCC visibility pop
