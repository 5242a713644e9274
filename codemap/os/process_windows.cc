#include <windows.h>

#include <new>

#include "codemap/os/process.h"

namespace vmp::internal {

uintptr_t ThisThreadToken() { return GetCurrentThreadId(); }

std::span<std::byte> MapZeros(size_t size) {
  void* pages = VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (pages == nullptr) throw std::bad_alloc();
  return {static_cast<std::byte*>(pages), size};
}

void UnmapZeros(std::span<std::byte> pages) { VirtualFree(pages.data(), 0, MEM_RELEASE); }

}  // namespace vmp::internal
