#include <map>

#include "codemap/eh_frame/function.h"
#include "codemap/infer/infer.h"
#include "codemap/internal/registry.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/native/process_code.h"

namespace vmp {
namespace {

using namespace internal;

struct Registrations {
  // Never destroyed, since a JIT may deregister as the program exits.
  static Registrations& Get() {
    static auto* const instance = new Registrations;
    return *instance;
  }

  std::multimap<Address, RegionId> regions_by_section;
  ForkSafeMutex mutex{ForkSafeMutex::Rank::kNativeModules};
};

std::optional<uint32_t> WordAt(Address address) {
  uint32_t word = 0;
  return TryCopyMemory(address, {reinterpret_cast<uint8_t*>(&word), sizeof word})
             ? std::optional(word)
             : std::nullopt;
}

// A JIT may pass the address of a function's record, with its common record somewhere before.
AddressRange FindSection(Address first_record) {
  constexpr size_t kLargest = size_t{256} << 20;
  Address start = first_record;
  Address end = first_record;
  for (uint32_t length = 0;
       (length = WordAt(end).value_or(0)) != 0 && end - start + length < kLargest;
       end = end + sizeof length + length) {
    const uint32_t back_to_common = WordAt(end + sizeof length).value_or(0);
    if (back_to_common < kLargest) start = std::min(start, end + sizeof length - back_to_common);
  }
  return {start, end - start};
}

// Empty if the record has no rules, as when it is there only for its personality routine.
UnwindTable CheckedRulesOf(const Fde& fde) {
  Result<UnwindTable> supplied = ImportFunction(fde);
  if (!supplied.ok() || supplied->row_count() == 0) return {};
  std::vector<uint8_t> code(fde.code.size <= kLargestInferredCode ? fde.code.size : 0);
  if (!TryCopyMemory(fde.code.start, code)) return supplied.value();
  const Result<InferredRules> checked =
      InferRules(code, fde.code.start, {.supplied = supplied.value()});
  return checked.ok() ? checked->rules : supplied.value();
}

}  // namespace

Status RegisterEhFrame(const void* eh_frame) {
  const hook_support::ScopedOwnWork own_work;
  const Address first_record = Address::Of(eh_frame);
  const AddressRange section = FindSection(first_record);
  std::vector<uint8_t> copy(section.size);
  if (!WordAt(first_record) || !TryCopyMemory(section.start, copy))
    return InvalidArgument("the unwind data cannot be read");
  const auto [fdes, unreadable] = ReadFdes(copy, section.start);
  if (fdes.empty() && !unreadable.empty()) return unreadable.front();

  Registry& registry = CodeMapAccess::Of(ProcessCode::Get().map);
  Registrations& registrations = Registrations::Get();
  for (const Fde& fde : fdes) {
    if (section.start + fde.section_offset < first_record || fde.code.size == 0 ||
        fde.code.size > UINT32_MAX)
      continue;
    UnwindTable rules = CheckedRulesOf(fde);
    if (rules.row_count() == 0) continue;
    const Result<RegionId> id = registry.Add(
        Layer::kEhFrame, {fde.code, {"(generated code)"}, Tier::kJit, std::move(rules)});
    const std::lock_guard lock(registrations.mutex);
    if (id.ok()) registrations.regions_by_section.emplace(first_record, id.value());
  }
  return {};
}

void DeregisterEhFrame(const void* eh_frame) {
  CodeMap& map = ProcessCode::Get().map;
  Registrations& registrations = Registrations::Get();
  const std::lock_guard lock(registrations.mutex);
  const auto [first, end] = registrations.regions_by_section.equal_range(Address::Of(eh_frame));
  for (auto next = first; next != end; ++next) (void)map.Remove(next->second);
  registrations.regions_by_section.erase(first, end);
}

}  // namespace vmp
