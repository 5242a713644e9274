#include <pthread.h>
#include <sys/mman.h>

#include <new>

#include "codemap/os/process.h"

namespace vmp::internal {

uintptr_t ThisThreadToken() { return static_cast<uintptr_t>(pthread_self()); }

std::span<std::byte> MapZeros(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::byte*>(pages), size};
}

void UnmapZeros(std::span<std::byte> pages) { munmap(pages.data(), pages.size()); }

}  // namespace vmp::internal
