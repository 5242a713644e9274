#include "vm_profiler/publish/gdb_interface.h"

// These are weak, so that a host which defines them too still links.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
[[gnu::weak]] constinit vmp::internal::GdbDescriptor __jit_debug_descriptor;

// The barrier keeps the compiler from dropping the call, or the stores before it.
[[gnu::weak, gnu::noinline]] void __jit_debug_register_code() { asm volatile("" ::: "memory"); }
}
// NOLINTEND(bugprone-reserved-identifier)

namespace vmp::internal {

Result<GdbInterface> OwnGdbInterface() {
  return GdbInterface{&__jit_debug_descriptor, __jit_debug_register_code};
}

}  // namespace vmp::internal
