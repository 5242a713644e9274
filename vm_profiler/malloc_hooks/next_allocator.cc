#include "vm_profiler/malloc_hooks/next_allocator.h"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "codemap/address.h"

namespace vmp::malloc_hooks {
namespace {

// dlsym may allocate while it is looking up the real malloc, and this buffer serves those requests.
// Its memory is never reused, so it is always zeroed, as calloc requires.
class EarlyMemory {
 public:
  void* Allocate(size_t size) {
    if (size > bytes_.size() - used_) return nullptr;
    const size_t rounded = (std::max<size_t>(size, 1) + kAlignment - 1) / kAlignment * kAlignment;
    if (rounded > bytes_.size() - used_) return nullptr;
    return &bytes_[std::exchange(used_, used_ + rounded)];
  }
  bool was_used() const { return used_ > 0; }
  bool Holds(const void* block) const { return range().Contains(Address::Of(block)); }
  // Copies a block, for realloc. Block sizes are not recorded, so this may also copy the bytes that
  // follow the block, but never goes past the buffer's end.
  void* CopyTo(void* copy, size_t size, const void* block) const {
    if (copy != nullptr && block != nullptr)
      std::memmove(copy, block, std::min(size, range().end() - Address::Of(block)));
    return copy;
  }

 private:
  static constexpr size_t kAlignment = alignof(std::max_align_t);

  AddressRange range() const { return {Address::Of(bytes_.data()), bytes_.size()}; }

  alignas(kAlignment) std::array<char, size_t{16} << 10> bytes_{};
  size_t used_ = 0;
};

constinit EarlyMemory early_memory;
constinit Allocator found{};
// Like `found`, but its free and realloc never pass a block of `early_memory` to the real
// allocator.
constinit Allocator found_with_early_memory{};

constexpr Allocator kNotYetFound = {
    .malloc =
        [](size_t size) noexcept {
          return FindNextAllocator() ? Next().malloc(size) : early_memory.Allocate(size);
        },
    .calloc = [](size_t count, size_t size) noexcept -> void* {
      if (FindNextAllocator()) return Next().calloc(count, size);
      return __builtin_mul_overflow(count, size, &size) ? nullptr : early_memory.Allocate(size);
    },
    .realloc =
        [](void* block, size_t size) noexcept {
          return FindNextAllocator()
                     ? Next().realloc(block, size)
                     : early_memory.CopyTo(early_memory.Allocate(size), size, block);
        },
    .free =
        [](void* block) noexcept {
          if (block != nullptr && FindNextAllocator()) Next().free(block);
        },
    .memalign =
        [](size_t alignment, size_t size) noexcept {
          return FindNextAllocator() ? Next().memalign(alignment, size) : nullptr;
        },
    .aligned_alloc =
        [](size_t alignment, size_t size) noexcept {
          return FindNextAllocator() ? Next().aligned_alloc(alignment, size) : nullptr;
        },
    .posix_memalign =
        [](void** block, size_t alignment, size_t size) noexcept {
          return FindNextAllocator() ? Next().posix_memalign(block, alignment, size) : ENOMEM;
        },
    .valloc =
        [](size_t size) noexcept { return FindNextAllocator() ? Next().valloc(size) : nullptr; },
    .pvalloc =
        [](size_t size) noexcept { return FindNextAllocator() ? Next().pvalloc(size) : nullptr; },
};

template <typename Function>
void Find(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

constinit std::atomic<const Allocator*> next_allocator{&kNotYetFound};

// Looks up every function at once. dlsym takes the loader's lock, and a later caller, such as the
// first to use one form of new, may be somewhere that it cannot safely wait for that lock.
bool FindNextAllocator() {
  static constinit std::atomic<bool> has_begun{false};
  if (has_begun.exchange(true)) return &Next() != &kNotYetFound;
  const int hosts_errno = errno;
  Find(found.malloc, "malloc");
  Find(found.calloc, "calloc");
  Find(found.realloc, "realloc");
  Find(found.free, "free");
  Find(found.memalign, "memalign");
  Find(found.aligned_alloc, "aligned_alloc");
  Find(found.posix_memalign, "posix_memalign");
  Find(found.valloc, "valloc");
  Find(found.pvalloc, "pvalloc");
  for (size_t i = 0; i < kOperators.size(); ++i) Find(found.operators[i], kOperators[i]);
  while (dlerror() != nullptr) {
  }

  found_with_early_memory = found;
  found_with_early_memory.free = [](void* block) noexcept {
    if (!early_memory.Holds(block)) found.free(block);
  };
  found_with_early_memory.realloc = [](void* block, size_t size) noexcept {
    return early_memory.Holds(block) ? early_memory.CopyTo(found.malloc(size), size, block)
                                     : found.realloc(block, size);
  };
  next_allocator = early_memory.was_used() ? &found_with_early_memory : &found;
  errno = hosts_errno;
  return true;
}

}  // namespace vmp::malloc_hooks
