// Perf maps and jitdumps are conventions of Linux's perf, and no JIT writes them on Windows. A
// profile that asks for them is refused, so whatever would read one finds that there is none.
#include "vm_profiler/os/jit_files.h"

namespace vmp::internal {

Status CheckListingsExist() { return InvalidArgument("Windows has no perf maps or jitdumps"); }

ListingScope ListingScope::OfThisProcess() { return {.own_id = ThisProcessId()}; }
std::string PerfMapPath(ProcessId /*process*/) { return {}; }
uint64_t SizeOfPerfMap(ProcessId /*process*/) { return 0; }
bool IsPerfMapOurs(ProcessId /*process*/) { return false; }

std::optional<GrowingFile> GrowingFile::OpenIn(ProcessId /*process*/, const std::string& /*path*/) {
  return std::nullopt;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
bool GrowingFile::ReadMore(const ListingScope& /*scope*/, uint64_t /*up_to*/) { return false; }

}  // namespace vmp::internal
