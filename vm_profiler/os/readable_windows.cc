#include <algorithm>

#include "vm_profiler/os/readable.h"
#include "vm_profiler/os/system_windows.h"

namespace vmp::internal {

// A guard page counts as unreadable. Touching it would use it up, and its stack could never grow.
size_t ReadableSize(AddressRange range) {
  constexpr DWORD kReadable = PAGE_READONLY | PAGE_READWRITE | PAGE_WRITECOPY | PAGE_EXECUTE_READ |
                              PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
  const ScopedLastError keep;
  size_t size = 0;
  while (size < range.size) {
    MEMORY_BASIC_INFORMATION run;
    if (VirtualQuery((range.start + size).As<void>(), &run, sizeof run) == 0 ||
        run.State != MEM_COMMIT || (run.Protect & kReadable) == 0 ||
        (run.Protect & PAGE_GUARD) != 0)
      break;
    size = Address::Of(run.BaseAddress) + run.RegionSize - range.start;
  }
  return std::min(size, range.size);
}

bool TryCopyMemory(Address from, std::span<uint8_t> to) {
  const ScopedLastError keep;
  return to.empty() || (ReadableSize({from, to.size()}) == to.size() &&
                        ReadProcessMemory(GetCurrentProcess(), from.As<void>(), to.data(),
                                          to.size(), nullptr) != 0);
}

void CopyMemoryOrZeros(Address from, std::span<uint8_t> to) {
  if (!TryCopyMemory(from, to)) std::ranges::fill(to, 0);
}

}  // namespace vmp::internal
