// The debugger's two symbols, and nothing else. A linker then takes this file from the static
// library only if nothing before it has them, and so does not hide the code of a host's own JIT
// from LLDB.
#include "vm_profiler/publish/gdb_interface.h"

// These are weak, so that a host which defines them too still links.
// NOLINTBEGIN(*-reserved-identifier)
extern "C" {
[[gnu::weak]] constinit vmp::internal::GdbDescriptor __jit_debug_descriptor;

// The barrier keeps the compiler from dropping the call, or the stores before it.
[[gnu::weak, gnu::noinline]] void __jit_debug_register_code() { asm volatile("" ::: "memory"); }
}
// NOLINTEND(*-reserved-identifier)
