// These are apart from the other switches, so that a program which is linked statically gets the
// debugger's two symbols only if it asks for them.
#include "vm_profiler/c_abi/boundary.h"
#include "vm_profiler/interop.h"

vmp_status vmp_start_gdb_jit() { return vmp::internal::AtBoundary(vmp::StartGdbJit); }

void vmp_stop_gdb_jit() { vmp::StopGdbJit(); }
