#include <windows.h>

#include "tests/support/system.h"

namespace vmp::test {

const std::string kRootOfMainThread = ";RtlUserThreadStart;";
const std::string kLibraryAtRootOfThread = ";ntdll.dll;";
const std::string kWhyMallocIsUnwatched = "cannot be watched on Windows";

void Forbid(AddressRange pages) {
  DWORD before = 0;
  VirtualProtect(pages.start.As<void>(), pages.size, PAGE_NOACCESS, &before);
}

}  // namespace vmp::test
