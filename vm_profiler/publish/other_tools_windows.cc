// GDB's JIT interface, the jitdump and the perf map are conventions of ELF systems. A VM that asks
// for one on Windows is told so.
#include "vm_profiler/interop.h"

namespace vmp {
namespace {

Status NotOnWindows(const std::string& what) {
  return Error{ErrorCode::kSystem, what + " is not available on Windows"};
}

}  // namespace

Status StartGdbJit() { return NotOnWindows("GDB's JIT interface"); }
Status StartJitdump() { return NotOnWindows("a jitdump"); }
Status StartPerfMap() { return NotOnWindows("a perf map"); }

void StopGdbJit() {}
void StopJitdump() {}
void StopPerfMap() {}

}  // namespace vmp
