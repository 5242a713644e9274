#include <cstddef>

#include "vm_profiler/os/malloc_trackers.h"

// A weak reference finds a runtime that is linked statically too, and unlike dlsym takes no lock.
// NOLINTBEGIN(*-reserved-identifier)
extern "C" {
[[gnu::weak]] void __asan_init();
[[gnu::weak]] void __hwasan_init();
[[gnu::weak]] void __lsan_init();
[[gnu::weak]] void __msan_init();
[[gnu::weak]] void __tsan_init();
[[gnu::weak]] void heaptrack_malloc(void*, size_t);
}
// NOLINTEND(*-reserved-identifier)

namespace vmp::internal {

namespace {

std::string_view FindMallocTracker() {
  // The compiler knows its own sanitizer's function, and would warn that it cannot be null.
  const auto exists = [](auto* function) { return function != nullptr; };
  if (exists(__asan_init)) return "AddressSanitizer";
  if (exists(__hwasan_init)) return "HWAddressSanitizer";
  if (exists(__lsan_init)) return "LeakSanitizer";
  if (exists(__msan_init)) return "MemorySanitizer";
  if (exists(__tsan_init)) return "ThreadSanitizer";
  if (exists(heaptrack_malloc)) return "heaptrack";
  return {};
}

}  // namespace

Status CheckMallocCanBeHooked() {
  const std::string_view owner = FindMallocTracker();
  if (owner.empty()) return {};
  return Error{ErrorCode::kWrongState, std::string(owner) + " owns malloc"};
}

}  // namespace vmp::internal
