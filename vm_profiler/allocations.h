// Allocation sampling shows who allocates memory and what stays live. Any thread may call these
// functions, but no signal handler may. docs/allocations.md explains the method.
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
  bool native = true;   // Samples malloc and new. The program must link the malloc hooks.
  bool managed = true;  // Samples the objects that the VM passes to ReportAllocation.
  // If true, each snapshot also holds the blocks from earlier snapshots that are still live. If
  // false, it leaves them out, and lists their frees in Profile::earlier_frees.
  bool repeat_live_blocks = true;
};

// Adds allocation samples, from every thread, to the running profile. Calling it again changes the
// options. It fails, and changes nothing, if `native` is set but malloc cannot be watched.
Status StartAllocationSampling(const AllocationOptions& options = {});
// Stops taking new samples. Frees of blocks that were already sampled are still recorded until the
// profile ends, so that live bytes stay right.
Status StopAllocationSampling();

// A VM calls these for the objects in its own heap. They do very little unless the object is
// sampled. Report that an object has died or moved before its address is used again.
void ReportAllocation(const void* object, size_t size, std::string_view type);
void ReportMove(const void* from, const void* to);
void ReportFree(const void* object);
// Frees every object that begins in the range. This suits a garbage collector that never visits
// dead objects, such as a copying one.
void ReportFreeRange(AddressRange range);

}  // namespace vmp
