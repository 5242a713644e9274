#include "vm_profiler/allocations.h"

#include "vm_profiler/alloc/active_sampler.h"
#include "vm_profiler/c_abi/boundary.h"

using namespace vmp;
using namespace vmp::internal;

vmp_status vmp_start_allocation_sampling(const vmp_allocation_options* options) {
  return AtBoundary([options] {
    const vmp_allocation_options in =
        options != nullptr ? ReadSized(options, "options") : vmp_allocation_options{};
    AllocationOptions chosen{.native = in.skip_native == 0,
                             .managed = in.skip_managed == 0,
                             .repeat_live_blocks = in.omit_earlier_live_blocks == 0};
    if (in.interval != 0) chosen.interval = in.interval;
    if (in.seed != 0) chosen.seed = in.seed;
    return StartAllocationSampling(chosen);
  });
}

vmp_status vmp_stop_allocation_sampling() { return AtBoundary(StopAllocationSampling); }

[[gnu::noinline]] void vmp_report_allocation(const void* object, size_t size, const char* type) {
  if (active_sampler::ObjectPasses(size)) return;
  active_sampler::SampleObject(object, size, OrEmpty(type),
                               Address::Of(__builtin_return_address(0)));
}

void vmp_report_move(const void* from, const void* to) { ReportMove(from, to); }

void vmp_report_object_freed(const void* object) { ReportFree(object); }

void vmp_report_range_freed(const void* start, size_t size) {
  ReportFreeRange({Address::Of(start), size});
}
