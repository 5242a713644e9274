// Hooks for operator new and delete. jemalloc and tcmalloc define those without calling malloc, so
// hooking malloc is not enough. The hooks are weak, so that a program can still replace them.
#include <cstdlib>
#include <new>
#include <string_view>

#include "vm_profiler/malloc_hooks/next_allocator.h"
#include "vm_profiler/malloc_hooks/watch.h"

#ifndef VMP_SANITIZER_OWNS_MALLOC

using namespace vmp::malloc_hooks;
using std::align_val_t;
using std::nothrow_t;

extern "C" [[gnu::visibility("hidden")]] void vmp_hooked_delete(void* block) noexcept;

namespace {

enum class OperatorIndex : uint8_t {};

consteval OperatorIndex Find(std::string_view symbol) {
  uint8_t index = 0;
  while (kOperators.at(index) != symbol) ++index;
  return OperatorIndex{index};
}

constexpr bool IsForArrays(OperatorIndex index) { return kOperators[vmp::Raw(index)][3] == 'a'; }

// The standard's default operators, for a program in which the hooks find none to forward to. As
// the standard requires, each form calls a simpler one, which the program may have replaced.
template <bool kArray>
struct Standard {
  static void* Allocate(size_t size, size_t alignment) {
    void* block = nullptr;
    while (posix_memalign(&block, std::max(alignment, sizeof(void*)), std::max<size_t>(size, 1)) !=
           0) {
      const std::new_handler handler = std::get_new_handler();
      if (handler == nullptr) throw std::bad_alloc();
      handler();
    }
    return block;
  }
  static void* TryNew(auto... arguments) try {
    return kArray ? ::operator new[](arguments...) : ::operator new(arguments...);
  } catch (...) {
    return nullptr;
  }
  static void* New(size_t size) {
    return kArray ? ::operator new(size) : Allocate(size, alignof(std::max_align_t));
  }
  static void* New(size_t size, align_val_t alignment) {
    return kArray ? ::operator new(size, alignment)
                  : Allocate(size, static_cast<size_t>(alignment));
  }
  static void* New(size_t size, const nothrow_t&) { return TryNew(size); }
  static void* New(size_t size, align_val_t alignment, const nothrow_t&) {
    return TryNew(size, alignment);
  }

  static void DeletePlainly(auto... arguments) {
    kArray ? ::operator delete[](arguments...) : ::operator delete(arguments...);
  }
  static void Delete(void* block) { kArray ? ::operator delete(block) : std::free(block); }
  static void Delete(void* block, align_val_t alignment) {
    kArray ? ::operator delete(block, alignment) : std::free(block);
  }
  static void Delete(void* block, size_t) { DeletePlainly(block); }
  static void Delete(void* block, const nothrow_t&) { DeletePlainly(block); }
  static void Delete(void* block, size_t, align_val_t alignment) {
    DeletePlainly(block, alignment);
  }
  static void Delete(void* block, align_val_t alignment, const nothrow_t&) {
    DeletePlainly(block, alignment);
  }
};

template <OperatorIndex kIndex, typename Function>
[[gnu::always_inline]] inline Function* NextOperator(Function* standard) {
  auto* next = Next().operators[vmp::Raw(kIndex)];
  if (next == nullptr && FindNextAllocator()) [[unlikely]]
    next = Next().operators[vmp::Raw(kIndex)];
  return next != nullptr ? reinterpret_cast<Function*>(next) : standard;
}

// If the program has replaced operator delete, we might never see the free of a block that our
// operator new had counted. In that case our operators only forward, and the malloc hooks count
// whatever reaches them.
bool ProgramHasOwnOperators() {
  void (*volatile in_use)(void*) noexcept = operator delete;
  return in_use != vmp_hooked_delete;
}

template <OperatorIndex kIndex, typename... Rest>
[[gnu::always_inline]] inline void* New(size_t size, Rest... rest) {
  constexpr bool kIsNothrow = (std::same_as<Rest, const nothrow_t&> || ...);
  auto* next = NextOperator<kIndex>(+[](size_t bytes, Rest... more) noexcept(kIsNothrow) {
    return Standard<IsForArrays(kIndex)>::New(bytes, more...);
  });
  if (IsWatched() && ProgramHasOwnOperators()) return next(size, rest...);
  return Allocate(size, next, size, rest...);
}

template <OperatorIndex kIndex, typename... Rest>
[[gnu::always_inline]] inline void Delete(void* block, Rest... rest) {
  Free(NextOperator<kIndex>(+[](void* memory, Rest... more) noexcept {
         Standard<IsForArrays(kIndex)>::Delete(memory, more...);
       }),
       block, rest...);
}

}  // namespace

void vmp_hooked_delete(void* block) noexcept { Delete<Find("_ZdlPv")>(block); }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
[[gnu::weak]] void* operator new(size_t size) { return New<Find("_Znwm")>(size); }
[[gnu::weak]] void* operator new(size_t size, const nothrow_t& tag) noexcept {
  return New<Find("_ZnwmRKSt9nothrow_t"), const nothrow_t&>(size, tag);
}
[[gnu::weak]] void* operator new(size_t size, align_val_t alignment) {
  return New<Find("_ZnwmSt11align_val_t")>(size, alignment);
}
[[gnu::weak]] void* operator new(size_t size, align_val_t alignment,
                                 const nothrow_t& tag) noexcept {
  return New<Find("_ZnwmSt11align_val_tRKSt9nothrow_t"), align_val_t, const nothrow_t&>(
      size, alignment, tag);
}

[[gnu::weak]] void* operator new[](size_t size) { return New<Find("_Znam")>(size); }
[[gnu::weak]] void* operator new[](size_t size, const nothrow_t& tag) noexcept {
  return New<Find("_ZnamRKSt9nothrow_t"), const nothrow_t&>(size, tag);
}
[[gnu::weak]] void* operator new[](size_t size, align_val_t alignment) {
  return New<Find("_ZnamSt11align_val_t")>(size, alignment);
}
[[gnu::weak]] void* operator new[](size_t size, align_val_t alignment,
                                   const nothrow_t& tag) noexcept {
  return New<Find("_ZnamSt11align_val_tRKSt9nothrow_t"), align_val_t, const nothrow_t&>(
      size, alignment, tag);
}

[[gnu::weak, gnu::alias("vmp_hooked_delete")]] void operator delete(void* block) noexcept;
[[gnu::weak]] void operator delete(void* block, size_t size) noexcept {
  Delete<Find("_ZdlPvm")>(block, size);
}
[[gnu::weak]] void operator delete(void* block, const nothrow_t& tag) noexcept {
  Delete<Find("_ZdlPvRKSt9nothrow_t"), const nothrow_t&>(block, tag);
}
[[gnu::weak]] void operator delete(void* block, align_val_t alignment) noexcept {
  Delete<Find("_ZdlPvSt11align_val_t")>(block, alignment);
}
[[gnu::weak]] void operator delete(void* block, size_t size, align_val_t alignment) noexcept {
  Delete<Find("_ZdlPvmSt11align_val_t")>(block, size, alignment);
}
[[gnu::weak]] void operator delete(void* block, align_val_t alignment,
                                   const nothrow_t& tag) noexcept {
  Delete<Find("_ZdlPvSt11align_val_tRKSt9nothrow_t"), align_val_t, const nothrow_t&>(
      block, alignment, tag);
}

[[gnu::weak]] void operator delete[](void* block) noexcept { Delete<Find("_ZdaPv")>(block); }
[[gnu::weak]] void operator delete[](void* block, size_t size) noexcept {
  Delete<Find("_ZdaPvm")>(block, size);
}
[[gnu::weak]] void operator delete[](void* block, const nothrow_t& tag) noexcept {
  Delete<Find("_ZdaPvRKSt9nothrow_t"), const nothrow_t&>(block, tag);
}
[[gnu::weak]] void operator delete[](void* block, align_val_t alignment) noexcept {
  Delete<Find("_ZdaPvSt11align_val_t")>(block, alignment);
}
[[gnu::weak]] void operator delete[](void* block, size_t size, align_val_t alignment) noexcept {
  Delete<Find("_ZdaPvmSt11align_val_t")>(block, size, alignment);
}
[[gnu::weak]] void operator delete[](void* block, align_val_t alignment,
                                     const nothrow_t& tag) noexcept {
  Delete<Find("_ZdaPvSt11align_val_tRKSt9nothrow_t"), align_val_t, const nothrow_t&>(
      block, alignment, tag);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#endif
