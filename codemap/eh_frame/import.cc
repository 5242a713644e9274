#include "codemap/eh_frame/import.h"

#include <algorithm>
#include <limits>

#include "codemap/eh_frame/cfi_program.h"
#include "codemap/eh_frame/function.h"
#include "codemap/internal/rule_validation.h"

namespace vmp {
namespace {

using internal::CfiRow;
using internal::Fde;

// Joins the rows of functions, given in ascending order, into one table with gaps between them.
class TableAssembler {
 public:
  TableAssembler(AddressRange code, std::vector<Error>& skipped) : code_(code), skipped_(skipped) {}

  void AddFunction(const Fde& fde) {
    if (fde.code.start < covered_until_) {
      skipped_.push_back(internal::RecordError(fde.section_offset, "it overlaps another function"));
      return;
    }
    if (Status ran = RunCfiProgram(fde, builder_, rows_); !ran.ok()) {
      skipped_.push_back(ran.error());
      return;
    }
    if (covered_until_ != fde.code.start) CloseLastFunction();
    for (size_t i = 0; i < rows_.size(); ++i) {
      const Address end = i + 1 < rows_.size() ? rows_[i + 1].start : fde.code.end();
      if (code_.Overlaps({rows_[i].start, end - rows_[i].start})) AddRow(fde, rows_[i]);
    }
    covered_until_ = fde.code.end();
  }

  void AddFallback(const PlacedRules& fallback) {
    const AddressRange range = fallback.range;
    const bool is_inside = code_.Contains(range.start) && code_.Contains(range.end() - 1);
    if (!is_inside || range.start < covered_until_ || fallback.rules.row_count() == 0) return;
    if (covered_until_ != range.start + Raw(fallback.rules.row(0).start)) CloseLastFunction();
    for (size_t i = 0; i < fallback.rules.row_count(); ++i) {
      const auto [start, rule] = fallback.rules.row(i);
      if (Raw(start) >= range.size) break;
      const CodeOffset offset = OffsetOf(range.start + Raw(start));
      rule ? builder_.Add(offset, *rule) : builder_.AddGap(offset);
    }
    covered_until_ = range.end();
  }

  Result<UnwindTable> Finish() {
    CloseLastFunction();
    return builder_.Build();
  }

 private:
  void AddRow(const Fde& fde, const CfiRow& row) {
    if (const auto problem =
            internal::BuilderAccess::TryAdd(builder_, OffsetOf(row.start), row.rule)) {
      skipped_.push_back(internal::RecordError(fde.section_offset, *problem));
      builder_.AddGap(OffsetOf(row.start));
    }
  }

  void CloseLastFunction() {
    if (code_.Contains(covered_until_)) builder_.AddGap(OffsetOf(covered_until_));
  }

  CodeOffset OffsetOf(Address address) const {
    return static_cast<CodeOffset>(std::max(address, code_.start) - code_.start);
  }

  AddressRange code_;
  std::vector<Error>& skipped_;
  UnwindTableBuilder builder_;
  std::vector<CfiRow> rows_;
  Address covered_until_;
};

}  // namespace

Result<UnwindTable> internal::ImportFunction(const Fde& fde) {
  std::vector<Error> skipped;
  TableAssembler assembler(fde.code, skipped);
  assembler.AddFunction(fde);
  return assembler.Finish();
}

Result<ImportedRules> ImportEhFrame(std::span<const uint8_t> section, Address section_address,
                                    AddressRange code, std::span<const PlacedRules> fallbacks) {
  return internal::ImportFunctions(internal::ReadFdes(section, section_address), code, fallbacks);
}

Result<ImportedRules> internal::ImportFunctions(FdeList functions, AddressRange code,
                                                std::span<const PlacedRules> fallbacks) {
  if (code.start == Address() || code.end() < code.start ||
      code.size > std::numeric_limits<uint32_t>::max()) {
    return InvalidArgument("the code starts at zero, wraps around, or is 4 GiB or larger");
  }
  auto& [fdes, skipped] = functions;
  std::vector<std::pair<Address, const Fde*>> in_order;
  in_order.reserve(fdes.size());
  for (const Fde& fde : fdes) {
    if (fde.code.size != 0 && fde.code.Overlaps(code)) in_order.emplace_back(fde.code.start, &fde);
  }
  std::ranges::sort(in_order);

  TableAssembler assembler(code, skipped);
  std::vector<PlacedRules> pending(fallbacks.begin(), fallbacks.end());
  std::ranges::sort(pending, {}, [](const PlacedRules& part) { return part.range.start; });
  auto fallback = pending.begin();
  for (const auto& [start, fde] : in_order) {
    for (; fallback != pending.end() && fallback->range.end() <= start; ++fallback) {
      assembler.AddFallback(*fallback);
    }
    assembler.AddFunction(*fde);
  }
  for (; fallback != pending.end(); ++fallback) assembler.AddFallback(*fallback);
  Result<UnwindTable> rules = assembler.Finish();
  if (!rules.ok()) return rules.error();
  if (rules->row_count() == 0 && !skipped.empty()) return skipped.front();
  return ImportedRules{std::move(rules).value(), std::move(skipped)};
}

}  // namespace vmp
