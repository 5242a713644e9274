// Reads memory that may not be there, without a fault and so without a handler for one.
#pragma once

#include <cstdint>
#include <span>

#include "codemap/address.h"
#include "vm_profiler/os/threads.h"

namespace vmp::internal {

inline constexpr size_t kSmallestPageSize = 4096;

// Has the kernel make the copy, which is safe even while another thread unmaps the memory.
// Async-signal-safe.
bool TryCopyMemory(Address from, std::span<uint8_t> to);
// Fills `to` with zeros if that fails, and touches no thread-local. It has no other means to try
// where process_vm_readv is denied.
void CopyMemoryOrZeros(Address from, std::span<uint8_t> to);
// Like TryCopyMemory, from another process, which needs the right to trace that one.
bool TryCopyMemoryOf(ProcessId process, Address from, std::span<uint8_t> to);

// Returns how many bytes at the start of the range can be read. It makes one system call for each
// two pages, of a kind that is cheap and that sandboxes allow. Async-signal-safe, and keeps errno.
size_t ReadableSize(AddressRange range);

}  // namespace vmp::internal
