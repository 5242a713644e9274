#include <sys/mman.h>

#include "tests/support/system.h"

namespace vmp::test {

const std::string kRootOfMainThread = ";_start;";
const std::string kLibraryAtRootOfThread = ";libc.so.6;";
const std::string kWhyMallocIsUnwatched = "not linked";

void Forbid(AddressRange pages) { mprotect(pages.start.As<void>(), pages.size, PROT_NONE); }

}  // namespace vmp::test
