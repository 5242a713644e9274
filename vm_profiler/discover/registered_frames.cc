#include "vm_profiler/discover/registered_frames.h"

#include "codemap/eh_frame/function.h"
#include "codemap/infer/infer.h"
#include "codemap/internal/registry.h"
#include "vm_profiler/base/own_work.h"

namespace vmp::internal {
namespace {

// A section with more is a whole program's, from an ahead-of-time compiler. Checking it would hold
// up the samples for seconds.
constexpr size_t kMostCheckedFunctions = 2000;

// Returns an empty table if the record has no rules, as when it is there only for its personality
// routine.
UnwindTable RulesOf(const MemoryReader& target, const Fde& fde, bool checks) {
  Result<UnwindTable> supplied = ImportFunction(fde);
  if (!supplied.ok() || supplied->row_count() == 0) return {};
  if (!checks) return supplied.value();
  std::vector<uint8_t> code(fde.code.size <= kLargestInferredCode ? fde.code.size : 0);
  if (!target.Read(fde.code.start, code)) return supplied.value();
  const Result<InferredRules> checked =
      InferRules(code, fde.code.start, {.supplied = supplied.value()});
  return checked.ok() ? checked->rules : supplied.value();
}

}  // namespace

Status RegisteredFrames::Register(Address first_record, Address key) {
  const hook_support::ScopedOwnWork own_work;
  std::unique_lock lock(mutex_);
  RegistrationScanner scanner = scanner_;
  lock.unlock();
  const auto [records, cies] = scanner.Scan(first_record, [this](Address address) {
    return ReadValue<uint32_t>(target_, address).value_or(0);
  });
  lock.lock();
  scanner_ = scanner;
  lock.unlock();

  std::vector<uint8_t> record_bytes(records.size);
  std::vector<uint8_t> cie_bytes(cies.size);
  if (!ReadValue<uint32_t>(target_, first_record) || !target_.Read(records.start, record_bytes) ||
      !target_.Read(cies.start, cie_bytes))
    return InvalidArgument("the unwind data cannot be read");
  return Register({record_bytes, records.start}, {cie_bytes, cies.start}, key);
}

Status RegisteredFrames::Register(PlacedBytes records, PlacedBytes earlier_cies, Address key) {
  const auto [fdes, unreadable] = ReadFdes(records.bytes, records.address, earlier_cies);
  if (fdes.empty() && !unreadable.empty()) return unreadable.front();

  for (const Fde& fde : fdes) {
    if (fde.code.size == 0 || fde.code.size > UINT32_MAX) continue;
    UnwindTable rules = RulesOf(target_, fde, fdes.size() <= kMostCheckedFunctions);
    if (rules.row_count() == 0) continue;
    const Result<RegionId> id = CodeMapAccess::Of(map_).Add(
        Layer::kEhFrame, {fde.code, {kRegisteredCodeName}, Tier::kJit, std::move(rules)});
    const std::lock_guard lock(mutex_);
    if (id.ok()) regions_by_key_.emplace(key != Address() ? key : records.address, id.value());
  }
  return {};
}

void RegisteredFrames::Deregister(Address key) {
  const std::lock_guard lock(mutex_);
  scanner_.Forget();
  const auto [first, end] = regions_by_key_.equal_range(key);
  for (auto next = first; next != end; ++next) (void)map_.Remove(next->second);
  regions_by_key_.erase(first, end);
}

}  // namespace vmp::internal
