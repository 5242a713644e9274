#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/os/jit_files.h"
#include "vm_profiler/publish/code_feed.h"
#include "vm_profiler/publish/region_text.h"

namespace vmp {
namespace {

using namespace internal;

constexpr std::string_view kToolName = "the perf map";

class PerfMapWriter final : public Tool {
 public:
  PerfMapWriter() : Tool(kToolName, AfterFork::kStops) {}

  // Samples that perf has taken already may need what an earlier start wrote.
  Status Begin() override {
    Status created = AppendToOwnFile(path_, "", /*truncate=*/!IsPerfMapOurs(process_));
    if (created.ok()) ClaimPerfMap();
    return created;
  }

  Status Publish(const Region& code) override {
    const std::string line = ToHex(code.range.start.value()).substr(2) + ' ' +
                             ToHex(code.range.size).substr(2) + ' ' + NameWithTier(code) + '\n';
    return AppendToOwnFile(path_, line, /*truncate=*/false);
  }

 private:
  const ProcessId process_ = ThisProcessId();
  const std::string path_ = PerfMapPath(process_);
};

}  // namespace

Status StartPerfMap() {
  const hook_support::ScopedOwnWork own_work;
  return FailIfOutOfMemory([] { return code_feed::Start(std::make_unique<PerfMapWriter>()); });
}

void StopPerfMap() { code_feed::Stop(kToolName); }

}  // namespace vmp
