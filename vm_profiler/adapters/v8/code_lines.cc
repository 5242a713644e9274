#include "vm_profiler/adapters/v8/code_lines.h"

#include <algorithm>
#include <atomic>

namespace vmp::v8_adapter {
namespace {

// The table that SetBytecodeSizes was given. It is never freed, since a worker may outlive main.
constinit std::atomic<const std::vector<uint8_t>*> bytecode_sizes{nullptr};

size_t Hash(std::string_view function) { return std::hash<std::string_view>()(function); }

// Keeps the rows in order and within the code. Of several for one offset, the last one counts.
void Append(Region& region, const PositionRow& row) {
  std::vector<PositionRow>& rows = region.positions;
  if (Raw(row.start) >= region.range.size || (!rows.empty() && row.start < rows.back().start))
    return;
  if (!rows.empty() && row.start == rows.back().start) rows.pop_back();
  if (rows.empty() || row.position != rows.back().position ||
      row.inlined_call != rows.back().inlined_call)
    rows.push_back(row);
}

// V8 reports the places of some code itself, without their inlined calls. That checks our reading.
bool Agree(const Places& read, const Places& reported) {
  return reported.empty() || std::ranges::equal(read, reported, [](Place a, Place b) {
           return a.code == b.code && a.position.character == b.position.character;
         });
}

}  // namespace

void CodeLines::SetBytecodeSizes(std::vector<uint8_t> sizes) {
  if (sizes.empty()) return;
  const auto* const table = new std::vector(std::move(sizes));
  const std::vector<uint8_t>* none = nullptr;
  if (!bytecode_sizes.compare_exchange_strong(none, table)) delete table;
}

Result<RegionId> CodeLines::AddBytecode(Region region, std::string_view function,
                                        const Places& places,
                                        const std::function<uint32_t(int character)>& line_of) {
  Lines lines;
  for (const auto [offset, position] : places) {
    const uint32_t line = line_of(position.character);
    lines.by_character[position.character] = line;
    Append(region, {offset, {line}});
  }
  lines.by_bytecode = region.positions;
  Result<RegionId> id = map_.Add(std::move(region));
  if (!id.ok() || places.empty()) return id;
  if (lines_.size() >= forget_at_) ForgetDeadFunctions();
  lines_[id.value()] = std::move(lines);
  bytecode_by_function_[Hash(function)] = id.value();
  return id;
}

bool CodeLines::Describe(Region& region, std::string_view function, const Places& places) const {
  if (region.tier == Tier::kBaseline) return DescribeBaseline(region);
  const auto found = bytecode_by_function_.find(Hash(function));
  const RegionId bytecode = found != bytecode_by_function_.end() ? found->second : RegionId::kNone;
  const std::optional<OptimizedCode> code = ReadOptimizedCode(region.range, v8_major_version_);
  const bool fits = code && Agree(code->places, places);
  DescribeOptimized(region, bytecode, fits ? *code : OptimizedCode{places});
  return fits;
}

RegionId CodeLines::RegionAt(Address bytecode) const {
  const std::optional<CodeLocation> found = CodeMap::Reader(map_).Find(bytecode);
  return found && found->offset == CodeOffset{0} ? found->region : RegionId::kNone;
}

const CodeLines::Lines& CodeLines::LinesOf(RegionId bytecode) const {
  static const auto* const none = new Lines;  // Never destroyed, since a worker may outlive main.
  const auto found = lines_.find(bytecode);
  return found != lines_.end() ? found->second : *none;
}

bool CodeLines::DescribeBaseline(Region& region) const {
  const std::vector<uint8_t>* const sizes = bytecode_sizes;
  if (sizes == nullptr) return false;
  const std::optional<BaselineCode> code = ReadBaselineCode(region.range, *sizes);
  if (!code) return false;
  const std::vector<PositionRow>& rows = LinesOf(RegionAt(code->bytecode)).by_bytecode;
  for (const auto [offset, bytecode] : code->steps) {
    const auto after = std::ranges::upper_bound(rows, bytecode, {}, &PositionRow::start);
    if (after != rows.begin()) Append(region, {offset, after[-1].position});
  }
  return true;
}

void CodeLines::DescribeOptimized(Region& region, RegionId bytecode,
                                  const OptimizedCode& code) const {
  std::vector<RegionId> callees;
  const auto position_of = [&](ScriptPosition position) {
    const bool is_inlined = position.inlined_call != InlinedCallIndex::kNone;
    const auto& lines =
        LinesOf(is_inlined ? callees[static_cast<size_t>(position.inlined_call)] : bytecode)
            .by_character;
    const auto line = lines.find(position.character);
    return SourcePosition{line != lines.end() ? line->second : 0};
  };
  for (const auto [callee, call_site] : code.inlined_calls) {
    callees.push_back(RegionAt(callee));
    const auto description = map_.Describe({callees.back()});
    region.inlined_calls.push_back(
        {description ? description->frames[0].function : SourceFunction{"(unknown function)"},
         position_of(call_site), call_site.inlined_call});
  }
  const auto append = [&](const Place& place) {
    Append(region, {place.code, position_of(place.position), place.position.inlined_call});
  };
  for (const Place& place : code.places) {
    if (code.exits.empty() || place.code < code.exits.front().code) append(place);
  }
  std::ranges::for_each(code.exits, append);
}

void CodeLines::ForgetDeadFunctions() {
  std::erase_if(lines_, [this](const auto& entry) { return !map_.RangeOf(entry.first); });
  std::erase_if(bytecode_by_function_,
                [this](const auto& entry) { return !lines_.contains(entry.second); });
  forget_at_ = std::max(forget_at_, 2 * lines_.size());
}

}  // namespace vmp::v8_adapter
