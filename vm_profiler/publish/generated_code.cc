#include "vm_profiler/publish/generated_code.h"

#include <algorithm>

namespace vmp::internal {
namespace {

bool IsMachineCode(const Registry::CopiedRegion& copy) {
  return copy.alias_of == Address() && copy.region.tier != Tier::kInterpreted;
}

bool Encloses(AddressRange outer, AddressRange inner) {
  return outer.start <= inner.start && inner.end() <= outer.end();
}

AddressRange Intersection(AddressRange a, AddressRange b) {
  const Address start = std::max(a.start, b.start);
  return {start, std::min(a.end(), b.end()) - start};
}

bool HasGap(const Region& region) {
  if (!region.rules.RuleAt({})) return true;
  for (size_t i = 0; i < region.rules.row_count(); ++i) {
    const UnwindTable::Row row = region.rules.row(i);
    if (!row.rule && Raw(row.start) < region.range.size) return true;
  }
  return false;
}

UnwindTable FillGaps(const Region& region, const UnwindRule& rule) {
  UnwindTableBuilder filled;
  // The expressions are added in their own order, and so keep their ids.
  if (const TableData* data = TableAccess::DataOf(region.rules)) {
    for (const std::vector<uint8_t>& expression : data->expressions)
      filled.AddExpression(expression);
  }
  if (region.rules.row_count() == 0 || region.rules.row(0).start != CodeOffset{})
    filled.Add({}, rule);
  for (size_t i = 0; i < region.rules.row_count(); ++i) {
    const UnwindTable::Row row = region.rules.row(i);
    if (Raw(row.start) < region.range.size) filled.Add(row.start, row.rule.value_or(rule));
  }
  const Result<UnwindTable> built = filled.Build();
  return built.ok() ? built.value() : region.rules;
}

}  // namespace

std::vector<GeneratedCode> GeneratedCodeView::In(AddressRange range) {
  std::vector<GeneratedCode> found;
  for (const RegionId id : registry_.Overlapping(Layer::kRegion, range)) {
    std::optional<Registry::CopiedRegion> copy = registry_.Copy(id);
    if (!copy) continue;
    if (copy->alias_of != Address()) {
      AddAliased(aliases_[id] = {copy->region.range, copy->alias_of}, range, found);
    } else if (IsMachineCode(*copy)) {
      found.push_back(WithArenaRule(id, std::move(copy->region)));
    }
  }
  // Another thread may be moving code meanwhile.
  std::ranges::sort(found, {}, [](const GeneratedCode& code) { return code.region.range.start; });
  return found;
}

void GeneratedCodeView::AddAliased(const Alias& alias, AddressRange wanted,
                                   std::vector<GeneratedCode>& found) {
  if (!alias.range.Overlaps(wanted)) return;
  const AddressRange part = Intersection(alias.range, wanted);
  const size_t shift = alias.range.start - alias.original;
  for (const RegionId id : registry_.Overlapping(Layer::kRegion, {part.start - shift, part.size})) {
    std::optional<Registry::CopiedRegion> copy = registry_.Copy(id);
    if (!copy || !IsMachineCode(*copy) ||
        !Encloses({alias.original, alias.range.size}, copy->region.range))
      continue;
    GeneratedCode code = WithArenaRule(id, std::move(copy->region));
    code.region.range.start = code.region.range.start + shift;
    code.identity.range = code.region.range;
    found.push_back(std::move(code));
  }
}

GeneratedCode GeneratedCodeView::WithArenaRule(RegionId id, Region region) {
  GeneratedCode code{{region.range, id, region.range.start}, std::move(region)};
  if (!HasGap(code.region)) return code;
  for (const RegionId arena_id : registry_.Overlapping(Layer::kArena, code.region.range)) {
    const std::optional<Registry::CopiedRegion> arena = registry_.Copy(arena_id);
    if (!arena || !Encloses(arena->region.range, code.region.range)) continue;
    if (const std::optional<UnwindRule> rule = arena->region.rules.RuleAt({})) {
      code.region.rules = FillGaps(code.region, *rule);
      code.identity.arena = arena_id;
    }
  }
  return code;
}

std::vector<AddressRange> GeneratedCodeView::AliasesOf(AddressRange range) {
  std::vector<AddressRange> others;
  for (auto next = aliases_.begin(); next != aliases_.end();) {
    const auto& [id, alias] = *next;
    const AddressRange original{alias.original, alias.range.size};
    if (alias.range.Overlaps(range) && !registry_.RangeOf(id)) {
      next = aliases_.erase(next);
      continue;
    }
    if (original.Overlaps(range)) {
      const AddressRange part = Intersection(original, range);
      others.push_back({alias.range.start + (part.start - original.start), part.size});
    }
    ++next;
  }
  return others;
}

}  // namespace vmp::internal
