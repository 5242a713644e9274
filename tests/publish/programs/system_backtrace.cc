// Preloaded into jit_test_vm, whose `sort` calls qsort_r. There it prints the script functions that
// the system's unwinder finds, and whether that got as far as the program's first function.
#include <dlfcn.h>
#include <unwind.h>

#include <iostream>

#include "vm_profiler/profiler.h"

namespace {

_Unwind_Reason_Code PrintFrame(_Unwind_Context* frame, void* /*unused*/) {
  const vmp::Address call = vmp::Address(_Unwind_GetIP(frame)) - 1;
  const vmp::CodeMap& map = vmp::ProcessCodeMap();
  const std::optional<vmp::CodeLocation> location = vmp::CodeMap::Reader(map).Find(call);
  if (const auto found = location ? map.Describe(*location) : std::nullopt) {
    std::cout << found->frames[0].function.name << ';';
  } else if (Dl_info native; dladdr(call.As<void>(), &native) != 0 && native.dli_sname != nullptr &&
                             std::string_view(native.dli_sname) == "__libc_start_main") {
    std::cout << "root";
  }
  return _URC_NO_REASON;
}

}  // namespace

extern "C" void qsort_r(void* /*base*/, size_t /*count*/, size_t /*size*/,
                        int (* /*compare*/)(const void*, const void*, void*), void* /*context*/) {
  _Unwind_Backtrace(PrintFrame, nullptr);
  std::cout << '\n';
}
