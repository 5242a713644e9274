#include "vm_profiler/interop.h"

#include "vm_profiler/c_abi/boundary.h"

using namespace vmp;
using namespace vmp::internal;

vmp_status vmp_start_exception_unwinding() { return AtBoundary(StartExceptionUnwinding); }

void vmp_stop_exception_unwinding() { StopExceptionUnwinding(); }

vmp_status vmp_start_jitdump() { return AtBoundary(StartJitdump); }

void vmp_stop_jitdump() { StopJitdump(); }

vmp_status vmp_start_perf_map() { return AtBoundary(StartPerfMap); }

void vmp_stop_perf_map() { StopPerfMap(); }

vmp_status vmp_register_eh_frame(const void* eh_frame) {
  return AtBoundary([eh_frame] { return RegisterEhFrame(eh_frame); });
}

void vmp_deregister_eh_frame(const void* eh_frame) { DeregisterEhFrame(eh_frame); }
