// Gives generated code's rules to the system, whose unwinder serves exceptions, longjmp and
// RtlCaptureStackBackTrace.
#include <algorithm>
#include <map>

#include "codemap/internal/out_of_memory.h"
#include "codemap/pdata/export.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/system_windows.h"
#include "vm_profiler/publish/code_feed.h"

namespace vmp {
namespace {

using namespace internal;

constexpr std::string_view kToolName = "exception unwinding";

// A table gives its UNWIND_INFOs as 32-bit offsets from its base. The base must be the start of the
// code, or the table would hide those of the code below. So this keeps them in pages that lie not
// far above the code. Most functions share the same few, and they last as long as this does.
class UnwindInfos {
 public:
  // Returns the offset from `code`, or nothing if there is no free memory in reach.
  std::optional<DWORD> Place(const std::vector<uint8_t>& info, Address code) {
    const auto [first, last] = placed_.equal_range(info);
    for (auto copy = first; copy != last; ++copy) {
      if (copy->second - code < kReach) return static_cast<DWORD>(copy->second - code);
    }
    auto room = std::ranges::find_if(chunks_, [&](const Chunk& chunk) {
      return chunk.next() - code < kReach && chunk.used + info.size() <= kChunkSize;
    });
    if (room == chunks_.end()) {
      Mapping pages = AllocateAbove(code);
      if (pages.bytes().empty()) return std::nullopt;
      room = chunks_.insert(room, {std::move(pages)});
    }
    const Address at = room->next();
    std::ranges::copy(info, at.As<uint8_t>());
    room->used += info.size();
    placed_.emplace(info, at);
    return static_cast<DWORD>(at - code);
  }

 private:
  static constexpr size_t kChunkSize = size_t{64} << 10;  // The system's unit of allocation.
  static constexpr size_t kReach = UINT32_MAX - kChunkSize;

  struct Chunk {
    Address next() const { return Address::Of(pages.bytes().data()) + used; }

    Mapping pages;
    size_t used = 0;
  };

  static Mapping AllocateAbove(Address code) {
    MEMORY_BASIC_INFORMATION run;
    for (Address at = code;
         VirtualQuery(at.As<void>(), &run, sizeof run) != 0 && at - code < kReach - kChunkSize;) {
      void* const pages =
          run.State == MEM_FREE
              ? VirtualAlloc(at.As<void>(), kChunkSize, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
              : nullptr;
      if (pages != nullptr) return Mapping({static_cast<uint8_t*>(pages), kChunkSize});
      const Address past =
          run.State == MEM_FREE ? at + 1 : Address::Of(run.BaseAddress) + run.RegionSize;
      at = past + (kChunkSize - past.value() % kChunkSize) % kChunkSize;
    }
    return {};
  }

  std::vector<Chunk> chunks_;
  std::multimap<std::vector<uint8_t>, Address> placed_;
};

class SystemUnwinder final : public Tool {
 public:
  SystemUnwinder() : Tool(kToolName, AfterFork::kGoesOn) {}

  ~SystemUnwinder() override {
    for (auto& [start, table] : tables_) RtlDeleteFunctionTable(table.data());
  }

  Status Publish(const Region& code) override {
    const ScopedLastError keep;
    const Address start = code.range.start;
    // Unwind data that is there already may have exception handlers, which ours would hide.
    if (DWORD64 base = 0; RtlLookupFunctionEntry(start.value(), &base, nullptr) != nullptr)
      return {};

    std::vector<uint8_t> bytes(code.range.size);
    if (!TryCopyMemory(start, bytes)) return InvalidArgument("its code cannot be read");
    const auto [functions, problem] = pdata::ExportTable(code.rules, bytes);
    if (functions.empty())
      return InvalidArgument(std::string(problem.empty() ? "it has no unwind rules" : problem));

    std::vector<RUNTIME_FUNCTION> table;
    for (const auto& [begin, end, unwind_info] : functions) {
      const std::optional<DWORD> placed = infos_.Place(unwind_info, start);
      if (!placed) return Error{ErrorCode::kSystem, "no memory is free in the 4 GiB above it"};
      table.push_back({Raw(begin), Raw(end), *placed});
    }
    std::vector<RUNTIME_FUNCTION>& kept = tables_[start] = std::move(table);
    if (RtlAddFunctionTable(kept.data(), static_cast<DWORD>(kept.size()), start.value()) == 0)
      return Error{ErrorCode::kSystem, "the system did not take its rules"};
    return problem.empty() ? Status() : InvalidArgument(std::string(problem));
  }

  void Withdraw(Address start) override {
    if (const auto table = tables_.extract(start)) RtlDeleteFunctionTable(table.mapped().data());
  }

 private:
  UnwindInfos infos_;
  std::map<Address, std::vector<RUNTIME_FUNCTION>> tables_;  // By the start of their region.
};

}  // namespace

Status StartExceptionUnwinding() {
  const hook_support::ScopedOwnWork own_work;
  return FailIfOutOfMemory([] { return code_feed::Start(std::make_unique<SystemUnwinder>()); });
}

void StopExceptionUnwinding() { code_feed::Stop(kToolName); }

}  // namespace vmp
