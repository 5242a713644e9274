#include <algorithm>

#include "codemap/internal/registry.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/os/jit_files.h"
#include "vm_profiler/os/threads.h"
#include "vm_profiler/session/this_process.h"

namespace vmp {
namespace {

using namespace internal;

// The tier also keeps the name from being too short for perf.
std::string LineFor(const RegionRecord& record) {
  std::string line = ToHex(record.start.value()).substr(2) + ' ' + ToHex(record.size).substr(2) +
                     ' ' + std::string(record.source().name());
  line.append(record.source().name().empty() ? "[" : " [").append(ToString(record.tier)) += ']';
  std::ranges::replace_if(line, [](char byte) { return static_cast<uint8_t>(byte) < ' '; }, ' ');
  return line + '\n';
}

}  // namespace

Status StartPerfMap() {
  const hook_support::ScopedOwnWork own_work;
  const std::string path = PerfMapPath(ThisProcessId());
  // Samples that perf has taken already may need what an earlier start wrote.
  if (Status created = AppendToOwnFile(path, "", /*truncate=*/!IsPerfMapOurs(ThisProcessId()));
      !created.ok())
    return created;
  ClaimPerfMap();
  CodeMapAccess::Of(ThisProcess::Get().map)
      .SetWatcher([path, process = ThisProcessId()](const RegionRecord& record) {
        const bool is_generated = record.layer == Layer::kRegion &&
                                  record.tier != Tier::kInterpreted && record.alias_of == Address();
        if (is_generated && process == ThisProcessId())
          (void)AppendToOwnFile(path, LineFor(record), /*truncate=*/false);
      });
  return {};
}

void StopPerfMap() { CodeMapAccess::Of(ThisProcess::Get().map).SetWatcher({}); }

}  // namespace vmp
