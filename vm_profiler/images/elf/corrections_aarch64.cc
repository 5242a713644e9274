#include "vm_profiler/images/elf/corrections.h"

namespace vmp::internal {

// The context holds a word for each of 98 DWARF columns, then the CFA, then the return address.
const UnwinderLayout kUnwinderLayout = {Register::kX0, Register::kX2, (98 + 1) * kWordSize};

}  // namespace vmp::internal
