#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/system_windows.h"

namespace vmp::internal {

Mapping Mapping::TryAnonymous(size_t size) {
  void* pages = VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  return pages != nullptr ? Mapping({static_cast<uint8_t*>(pages), size}) : Mapping();
}

Result<Mapping> Mapping::Anonymous(size_t size) {
  Mapping mapping = TryAnonymous(size);
  if (mapping.bytes().empty()) return SystemError("cannot map memory");
  return mapping;
}

// The pages are either a view of a file or an allocation, and each call refuses the other kind.
Mapping::~Mapping() {
  if (bytes_.empty()) return;
  const ScopedLastError keep;
  if (VirtualFree(bytes_.data(), 0, MEM_RELEASE) == 0) UnmapViewOfFile(bytes_.data());
}

}  // namespace vmp::internal
