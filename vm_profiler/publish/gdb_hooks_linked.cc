// The static library leaves it to the linker to find the debugger's symbols.
#include "vm_profiler/publish/gdb_interface.h"

// NOLINTBEGIN(*-reserved-identifier)
extern "C" {
extern vmp::internal::GdbDescriptor __jit_debug_descriptor;
void __jit_debug_register_code();
}
// NOLINTEND(*-reserved-identifier)

namespace vmp::internal {

Result<GdbInterface> OwnGdbInterface() {
  return GdbInterface{&__jit_debug_descriptor, __jit_debug_register_code};
}

}  // namespace vmp::internal
