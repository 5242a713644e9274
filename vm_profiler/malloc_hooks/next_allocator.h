// The definitions that the hooks hide: the C library's, or those of the program's own allocator.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>

// A sanitizer's runtime calls malloc before instrumented code can run, so there are no hooks then.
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

// Every replaceable operator new and delete, as its symbol.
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

// Without noexcept, a hook could not end in a jump to one of these.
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
  // Null until they are found, and in a program whose C++ library is linked statically.
  std::array<void (*)(), kOperators.size()> operators;
};

// Invariant: at first it points to functions that call FindNextAllocator. That happens in the
// process's first allocation, before it can have a second thread.
extern constinit std::atomic<const Allocator*> next_allocator;
inline const Allocator& Next() { return *next_allocator.load(std::memory_order_acquire); }

// Returns false when the search itself has called it, by allocating.
bool FindNextAllocator();

}  // namespace vmp::malloc_hooks
#pragma GCC visibility pop
