#include "vm_profiler/backtrace/from_caller.h"
#include "vm_profiler/c_abi/boundary.h"

using namespace vmp;
using namespace vmp::internal;

[[gnu::noinline]] vmp_status vmp_backtrace(vmp_sink sink, void* context) {
  const Address caller = cpu::StripSignature(Address::Of(__builtin_return_address(0)));
  return AtBoundary([&] { return WriteTo(sink, context, BacktraceFrom(caller)); });
}

[[gnu::noinline]] void vmp_write_backtrace(int descriptor, const void* ucontext) {
  WriteBacktraceFrom(descriptor, ucontext,
                     cpu::StripSignature(Address::Of(__builtin_return_address(0))));
}
