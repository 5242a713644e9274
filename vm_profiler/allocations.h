// Who allocates, and what stays live. Any thread may call these, but no signal handler may.
// docs/allocations.md has the method.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "codemap/address.h"
#include "codemap/result.h"

namespace vmp {

inline constexpr uint64_t kLargestAllocationInterval = uint64_t{1} << 40;

struct AllocationOptions {
  // The mean number of bytes between samples. 1 records every allocation.
  uint64_t interval = uint64_t{512} << 10;
  // With a seed, the same allocations on one thread give the same samples.
  std::optional<uint64_t> seed;
  bool native = true;   // malloc and new. The program must have the malloc hooks.
  bool managed = true;  // What the VM reports below.
  // Whether each snapshot also holds the blocks from earlier ones that are still live. Without
  // this, it lists their frees in Profile::earlier_frees.
  bool repeat_live_blocks = true;
};

// Adds allocation samples, from every thread, to the running profile. Calling it again changes the
// options. It fails, and changes nothing, if `native` is set but malloc cannot be watched.
Status StartAllocationSampling(const AllocationOptions& options = {});
// Takes no new samples. The blocks that have one are followed until the profile ends.
Status StopAllocationSampling();

// For a VM's own heap. These do next to nothing unless the object is sampled. Report that an object
// has died or moved before its address is used again.
void ReportAllocation(const void* object, size_t size, std::string_view type);
void ReportMove(const void* from, const void* to);
void ReportFree(const void* object);
// For a collector that never visits the dead: frees every object that begins in the range.
void ReportFreeRange(AddressRange range);

}  // namespace vmp
