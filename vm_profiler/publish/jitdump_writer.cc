#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/os/jit_files.h"
#include "vm_profiler/os/readable.h"
#include "vm_profiler/publish/code_feed.h"
#include "vm_profiler/publish/jitdump_records.h"
#include "vm_profiler/publish/shadow_addresses.h"

namespace vmp {
namespace {

using namespace internal;

constexpr std::string_view kToolName = "the jitdump";
constexpr size_t kLargestCode = size_t{128} << 20;

// What outlasts a stop, so that a later start adds to the same file. The code feed's lock guards
// it.
struct DumpsSoFar {
  std::vector<std::string> paths;
  CodeIndex last_index{};
  ShadowAddresses shadows;
};

DumpsSoFar& Dumps() {
  static constinit DumpsSoFar* dumps = nullptr;
  if (dumps == nullptr) dumps = new DumpsSoFar;
  return *dumps;
}

class JitdumpWriter final : public Tool {
 public:
  JitdumpWriter() : Tool(kToolName, AfterFork::kStops) {}

  Status Begin() override {
    const char* const chosen = std::getenv("JITDUMPDIR");
    const std::string directory = chosen != nullptr && *chosen != '\0' ? chosen : ".";
    std::error_code failure;
    path_ = std::filesystem::canonical(directory, failure) /
            ("jit-" + std::to_string(Raw(ThisProcessId())) + ".dump");
    if (failure) {
      return Error{ErrorCode::kSystem,
                   "cannot write a jitdump in " + directory + ": " + failure.message()};
    }
    if (IsJitdumpMapped(path_)) {
      if (std::ranges::count(Dumps().paths, path_) > 0) return {};
      return Error{ErrorCode::kWrongState, "another JIT in this process is writing " + path_ +
                                               "; set JITDUMPDIR to another directory"};
    }
    JitdumpRecords header;
    header.AddFileHeader();
    if (Status made = AppendToOwnFile(path_, header.text(), /*truncate=*/true); !made.ok())
      return made;
    Dumps().paths.push_back(path_);
    return MapJitdump(path_);
  }

  Status Publish(const Region& code) override {
    if (is_broken_) return {};
    if (code.range.size > kLargestCode) return InvalidArgument("it is larger than 128 MiB");
    Status outcome;
    std::vector<uint8_t> machine_code(code.range.size);
    if (!TryCopyMemory(code.range.start, machine_code))
      outcome = InvalidArgument("its code cannot be read, so perf cannot disassemble it");
    JitdumpRecords records;
    if (!AddRecords(records, code, machine_code)) {
      outcome = Error{ErrorCode::kSystem,
                      "no addresses are free below it, so perf will follow its frame pointer"};
    }
    // A reader could not find the next record after a part of this one.
    Status written = AppendToOwnFile(path_, records.text(), /*truncate=*/false);
    is_broken_ = !written.ok();
    return is_broken_ ? written : outcome;
  }

 private:
  // perf reads a function's unwind data through the addresses just after its code, where a JIT has
  // usually put the next function. But it counts from the lowest address at which it has ever seen
  // the function. So the function is moved to a lower "shadow" address that has room, and straight
  // back. A reader that follows moves, and one that ignores them, both end with its real address.
  //
  // Returns false if the code needs a shadow and can have none.
  static bool AddRecords(JitdumpRecords& records, const Region& code,
                         std::span<const uint8_t> machine_code) {
    const bool has_rules = code.rules.row_count() > 0;
    const size_t shadow_size = OffsetOfUnwindData(code.range.size) +
                               UnwindDataFor(code, code.range.start).eh_frame_and_index.size();
    const std::optional<Address> shadow =
        has_rules ? Dumps().shadows.TakeBelow(code.range.start, shadow_size) : std::nullopt;
    const CodeIndex index = Dumps().last_index = CodeIndex{Raw(Dumps().last_index) + 1};

    records.AddLines(code);
    records.AddUnwindData(shadow ? UnwindDataFor(code, *shadow) : EmptyUnwindData());
    records.AddLoad(code, machine_code, index);
    if (!shadow) return !has_rules;
    records.AddMove(code.range.start, {*shadow, shadow_size}, index);
    records.AddMove(*shadow, code.range, index);
    return true;
  }

  std::string path_;
  bool is_broken_ = false;
};

}  // namespace

Status StartJitdump() {
  const hook_support::ScopedOwnWork own_work;
  return FailIfOutOfMemory([] { return code_feed::Start(std::make_unique<JitdumpWriter>()); });
}

void StopJitdump() { code_feed::Stop(kToolName); }

}  // namespace vmp
