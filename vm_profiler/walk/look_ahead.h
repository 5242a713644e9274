// Everything here is async-signal-safe.
#pragma once

#include "codemap/internal/lookup_cache.h"
#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

inline constexpr size_t kLongestLookAhead = 3 * kSmallestPageSize;

// Each step of a walk waits for the one before, so its cache misses and its questions to the kernel
// would come one at a time. This gets a stretch of the stack ready at once, from `sp` up to at most
// `limit`, and returns the stretch's end. It changes no walk's result.
[[gnu::noinline]] inline Address LookAhead(LocalMemory& memory, const LookupCache::View& cache,
                                           Address sp, Address limit) {
  constexpr size_t kPrefetchedBytes = 1024;
  // The page of `sp` is most often known, and one system call checks two more.
  const Address end_of_pages =
      std::min(limit, sp - sp.value() % kSmallestPageSize + kLongestLookAhead);
  const Address end =
      cache.is_large() ? std::min(end_of_pages, sp + kPrefetchedBytes) : end_of_pages;
  if (end <= sp) return end;
  const bool is_readable = memory.Knows({sp, end - sp}) || memory.CanRead({sp, end_of_pages - sp});
  if (!is_readable || !cache.is_large()) return end;
  // Frames keep the stack aligned to two words, and a return address is a frame's last.
  for (size_t at = kWordSize; at + kWordSize <= end - sp; at += size_t{2} * kWordSize)
    cache.PrefetchIfReturnAddress(Address(LocalMemory::WordAt(sp + at)));
  return end;
}

// A copy counts how much of it has been read, so it is read no further than the walk goes.
inline Address LookAhead(auto& /*memory*/, const LookupCache::View& /*cache*/, Address /*sp*/,
                         Address limit) {
  return limit;
}

}  // namespace vmp::internal
