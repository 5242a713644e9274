#include "vm_profiler/images/elf/corrections.h"

namespace vmp::internal {

// The context holds a word for each of 18 DWARF columns, then the CFA, then the return address.
const UnwinderLayout kUnwinderLayout = {Register::kRdi, Register::kRdx, (18 + 1) * kWordSize};

}  // namespace vmp::internal
