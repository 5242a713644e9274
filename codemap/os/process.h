// The little that the code map needs from the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace vmp::internal {

// Identifies the calling thread. It is never zero, differs for each live thread, and is unchanged
// in the child of a fork. Async-signal-safe.
uintptr_t ThisThreadToken();

// Zeroed pages that take no memory until they are touched. Throws std::bad_alloc.
std::span<std::byte> MapZeros(size_t size);
void UnmapZeros(std::span<std::byte> pages);

}  // namespace vmp::internal
