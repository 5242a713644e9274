#include "codemap/unwind_table.h"

#include <boost/container_hash/hash.hpp>
#include <map>
#include <unordered_map>
#include <utility>

#include "codemap/internal/rule_validation.h"
#include "codemap/internal/table_data.h"

namespace vmp {
namespace {

using internal::PackedRule;
using internal::RareRule;
using internal::TableData;

struct RuleHash {
  size_t operator()(const RareRule& rare) const {
    const UnwindRule& rule = rare.rule;
    size_t hash = Raw(rule.cfa.base);
    boost::hash_combine(hash, rule.cfa.offset);
    boost::hash_combine(hash, rule.return_address.offset);
    for (const Location location : rule.registers) boost::hash_combine(hash, location.offset);
    return hash;
  }
};

}  // namespace

size_t UnwindTable::row_count() const { return data_ ? data_->starts.size() : 0; }

UnwindTable::Row UnwindTable::row(size_t index) const {
  const CodeOffset start = data_->starts[index];
  return {start, RuleAt(start)};
}

std::optional<UnwindRule> UnwindTable::RuleAt(CodeOffset offset) const {
  const PackedRule rule = data_ ? data_->Find(offset) : PackedRule();
  if (!rule.exists()) return std::nullopt;
  return data_->Unpack(rule);
}

UnwindTable UnwindTable::Slice(CodeOffset start, size_t size) const {
  if (!data_) return {};
  UnwindTableBuilder builder;
  // They are distinct, so each keeps its id.
  for (const std::vector<uint8_t>& expression : data_->expressions)
    builder.AddExpression(expression);
  const auto add = [&](CodeOffset at) {
    const std::optional<UnwindRule> rule = RuleAt(at);
    const CodeOffset offset{Raw(at) - Raw(start)};
    rule ? builder.Add(offset, *rule) : builder.AddGap(offset);
  };
  if (size > 0) add(start);
  for (auto next = std::ranges::upper_bound(data_->starts, start);
       next != data_->starts.end() && Raw(*next) - Raw(start) < size; ++next)
    add(*next);
  return builder.Build().value();
}

class UnwindTableBuilder::State {
 public:
  std::optional<std::string> TryAdd(CodeOffset start, const UnwindRule& rule) {
    const std::optional<PackedRule> common = PackedRule::Common(rule);
    if (!common) {
      if (auto problem = internal::ValidateRule(rule, table_.expressions.size()))
        return problem->ToString();
    }
    AddRow(start, common ? *common : InternRare(rule));
    return std::nullopt;
  }

  void AddRow(CodeOffset start, PackedRule rule) {
    if (last_start_ && start <= *last_start_) {
      Fail("row at offset " + ToHex(Raw(start)) + " does not come after the row at " +
           ToHex(Raw(*last_start_)));
      return;
    }
    last_start_ = start;
    if (rule == (table_.rules.empty() ? PackedRule() : table_.rules.back())) return;
    table_.starts.push_back(start);
    table_.rules.push_back(rule);
    boost::hash_combine(table_.hash, Raw(start));
    boost::hash_combine(table_.hash, rule.bits());
  }

  ExpressionId AddExpression(std::span<const uint8_t> bytes) {
    if (bytes.empty()) Fail("an expression is empty");
    const auto [entry, is_new] = expression_ids_.try_emplace(
        {bytes.begin(), bytes.end()}, static_cast<ExpressionId>(table_.expressions.size()));
    if (is_new) table_.expressions.push_back(entry->first);
    return entry->second;
  }

  void Fail(std::string message) {
    if (!error_) error_ = InvalidArgument(std::move(message));
  }

  Result<std::shared_ptr<const TableData>> Finish() {
    if (error_) return *error_;
    if (table_.starts.empty()) return std::shared_ptr<const TableData>();
    table_.starts.shrink_to_fit();
    table_.rules.shrink_to_fit();
    table_.rare_rules.shrink_to_fit();
    auto table = std::make_shared<TableData>(std::move(table_));
    for (RareRule& rare : table->rare_rules) rare.table = table.get();
    using internal::BytesOfArray;
    for (const std::vector<uint8_t>& expression : table->expressions)
      table->expression_ranges.push_back(BytesOfArray(expression));
    table->published = {BytesOfArray(table->starts), BytesOfArray(table->rules),
                        BytesOfArray(table->rare_rules), BytesOfArray(table->expression_ranges)};
    return std::shared_ptr<const TableData>(std::move(table));
  }

 private:
  PackedRule InternRare(const UnwindRule& rule) {
    const auto [entry, is_new] =
        rare_indexes_.try_emplace(RareRule{rule}, table_.rare_rules.size());
    if (is_new) {
      table_.rare_rules.push_back({rule});
      boost::hash_combine(table_.hash, RuleHash()(entry->first));
    }
    return PackedRule::Rare(entry->second);
  }

  TableData table_;
  std::optional<CodeOffset> last_start_;
  std::optional<Error> error_;
  std::unordered_map<RareRule, size_t, RuleHash> rare_indexes_;
  std::map<std::vector<uint8_t>, ExpressionId> expression_ids_;
};

UnwindTableBuilder::UnwindTableBuilder() : state_(std::make_unique<State>()) {}
UnwindTableBuilder::UnwindTableBuilder(UnwindTableBuilder&&) noexcept = default;
UnwindTableBuilder& UnwindTableBuilder::operator=(UnwindTableBuilder&&) noexcept = default;
UnwindTableBuilder::~UnwindTableBuilder() = default;

UnwindTableBuilder& UnwindTableBuilder::Add(CodeOffset start, const UnwindRule& rule) {
  if (const auto problem = state_->TryAdd(start, rule))
    state_->Fail("row at offset " + ToHex(Raw(start)) + " (" + ToString(rule) + "): " + *problem);
  return *this;
}

std::optional<std::string> internal::BuilderAccess::TryAdd(UnwindTableBuilder& builder,
                                                           CodeOffset start,
                                                           const UnwindRule& rule) {
  return builder.state_->TryAdd(start, rule);
}

UnwindTableBuilder& UnwindTableBuilder::AddGap(CodeOffset start) {
  state_->AddRow(start, PackedRule());
  return *this;
}

UnwindTableBuilder& UnwindTableBuilder::Add(const Layout& layout,
                                            const std::vector<CodeOffset>& starts) {
  if (layout.size() != starts.size()) {
    state_->Fail("the layout has " + std::to_string(layout.size()) + " states, but " +
                 std::to_string(starts.size()) + " offsets were given");
    return *this;
  }
  for (size_t i = 0; i < layout.size(); ++i) Add(starts[i], layout[i]);
  return *this;
}

ExpressionId UnwindTableBuilder::AddExpression(std::span<const uint8_t> bytes) {
  return state_->AddExpression(bytes);
}

Result<UnwindTable> UnwindTableBuilder::Build() {
  auto data = std::exchange(*state_, State()).Finish();
  if (!data.ok()) return data.error();
  UnwindTable table;
  table.data_ = std::move(data).value();
  return table;
}

}  // namespace vmp
