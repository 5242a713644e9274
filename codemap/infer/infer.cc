#include "codemap/infer/infer.h"

#include <algorithm>

#include "codemap/infer/frame_flow.h"
#include "codemap/infer/frame_rules.h"
#include "codemap/internal/activity.h"
#include "codemap/internal/rule_validation.h"
#include "codemap/layouts.h"

namespace vmp {
namespace {

using infer::Block;
using infer::BlockFrame;
using infer::BlockIndex;
using infer::Instruction;
using MaybeRule = std::optional<UnwindRule>;

// Whether a rule says more than a symbolic frame can, as for a signal frame or a stack's root.
bool IsBeyondInference(const UnwindRule& rule) {
  const auto is_computed = [](Location location) {
    return location.kind == Location::Kind::kAtExpression ||
           location.kind == Location::Kind::kExpressionValue;
  };
  return rule.signal_frame || rule.interpreter.present() ||
         rule.cfa.kind == Cfa::Kind::kExpression ||
         rule.return_address.kind == Location::Kind::kUndefined ||
         is_computed(rule.return_address) ||
         rule[cpu::kStackPointer].kind != Location::Kind::kUnchanged ||
         std::ranges::any_of(rule.registers, is_computed);
}

Status CheckEntries(std::span<const InferOptions::Entry> entries, size_t code_size) {
  for (const auto& [offset, rule] : entries) {
    const auto wrong = [at = offset](const std::string& problem) {
      return InvalidArgument("the entry at offset " + ToHex(Raw(at)) + ": " + problem);
    };
    if (Raw(offset) >= code_size) return wrong("it is past the end of the code");
    if (const auto problem = internal::ValidateRule(rule, 0)) return wrong(problem->ToString());
    if (IsBeyondInference(rule))
      return wrong("its rule may give only the CFA, the return address and saved registers");
  }
  return {};
}

// Turns the blocks' frames into the rows of a table. It fills every gap with the supplied rules.
class TableWriter {
 public:
  TableWriter(const UnwindTable& supplied, bool may_sign)
      : supplied_(supplied), may_sign_(may_sign) {}

  void AddBlock(const Block& block, const BlockFrame& known) {
    is_in_first_block_ = result_.instructions == 0;
    result_.instructions += block.instructions.size();
    if (known.at_start == nullptr) {
      for (const Instruction& instruction : block.instructions) AddUnsure(instruction.offset);
      return;
    }
    if (!frame_ || *frame_ != *known.at_start || cfa_ != known.cfa) is_last_row_current_ = false;
    infer::SymbolicFrame& frame = frame_.emplace(*known.at_start);
    cfa_ = known.cfa;
    const std::vector<UnwindRule> exit_rules =
        known.returns_elsewhere ? infer::RulesBeforeExit(block) : std::vector<UnwindRule>();
    for (const Instruction& instruction : block.instructions) {
      if (const auto until_exit = static_cast<size_t>(&block.last() - &instruction);
          until_exit < exit_rules.size()) {
        AddInferredRow(instruction.offset, exit_rules[until_exit]);
        continue;
      }
      if (!AddRowFor(frame, instruction.offset)) {
        AddUnsure(instruction.offset);
      } else {
        if ((lost_ & saved_by_prologue_) != 0) ++result_.unsure_instructions;
        if (supplied_.row_count() > 0) CheckSupplied(frame, instruction.offset);
      }
      if (frame.Execute(instruction, infer::AnchorAt(instruction))) is_last_row_current_ = false;
    }
    // The walker looks a caller up one byte before its return address, so the last byte of a call
    // gets the rule for after the callee has returned.
    const Instruction& last = block.last();
    if (last.op != Instruction::Op::kCall ||
        !frame.ReturnFromCall(known.popped_by_call, infer::AnchorAt(last)))
      return;
    is_last_row_current_ = false;
    if (!AddRowFor(frame, last.end() - 1)) AddRow(last.end() - 1, SuppliedAt(last.offset));
  }

  // Covers bytes that are not known to be code. With no supplied rules, one gap row does for them
  // all.
  void AddNonCode(uint32_t offset, uint32_t end) {
    if (supplied_.row_count() == 0) end = std::min(end, offset + 1);
    for (; offset < end; ++offset) AddRow(offset, SuppliedAt(offset));
  }

  Result<InferredRules> Finish() && {
    Result<UnwindTable> rules = builder_.Build();
    if (!rules.ok()) return rules.error();
    result_.rules = std::move(rules).value();
    return std::move(result_);
  }

 private:
  MaybeRule SuppliedAt(uint32_t offset) const { return supplied_.RuleAt(CodeOffset{offset}); }

  void AddUnsure(uint32_t offset) {
    ++result_.unsure_instructions;
    AddRow(offset, SuppliedAt(offset));
  }

  void CheckSupplied(const infer::SymbolicFrame& frame, uint32_t offset) {
    const MaybeRule supplied = SuppliedAt(offset);
    // In a frame of variable size, a supplied rule that is based on the stack pointer cannot be
    // checked. It is replaced, but not reported as wrong.
    if (!supplied || (supplied->cfa.base == cpu::kStackPointer && frame.sp().is_anchored() &&
                      frame.has_frame_pointer()))
      return;
    if (!infer::RuleHolds(*supplied, frame)) result_.corrected.push_back(CodeOffset{offset});
  }

  // Returns false if the frame has no rule.
  bool AddRowFor(const infer::SymbolicFrame& frame, uint32_t offset) {
    if (is_last_row_current_) return true;
    const MaybeRule rule = infer::BestRuleFor(frame, cfa_);
    if (!rule) return false;
    NoteSavedAndLost(*rule);
    AddInferredRow(offset, *rule);
    is_last_row_current_ = rule == last_rule_;
    return true;
  }

  // Code that never saves a register may have a convention of its own. But code that saves one
  // means to restore it, so if inference loses that one, it has misunderstood something.
  void NoteSavedAndLost(const UnwindRule& rule) {
    lost_ = 0;
    for (const Register reg : internal::Abi::kCalleeSaved) {
      const Location::Kind kind = rule[reg].kind;
      if (kind == Location::Kind::kUndefined) lost_ |= machine::MaskOf(reg);
      if (kind == Location::Kind::kAtCfa && is_in_first_block_)
        saved_by_prologue_ |= machine::MaskOf(reg);
    }
  }

  void AddInferredRow(uint32_t offset, UnwindRule rule) {
    rule.provenance = Provenance::kInferred;
    AddRow(offset, rule);
  }

  // Where two instructions overlap, the rule of the first one is kept.
  void AddRow(uint32_t offset, const MaybeRule& rule) {
    is_last_row_current_ = false;
    const bool repeats =
        rule == last_rule_ && (!rule || !last_rule_ || rule->provenance == last_rule_->provenance);
    if (last_start_ && (offset <= *last_start_ || repeats)) return;
    last_start_ = offset;
    last_rule_ = rule;
    if (rule && !internal::ValidateRule(*rule, 0)) {
      UnwindRule row = *rule;
      row.return_address_signed |= may_sign_;
      builder_.Add(CodeOffset{offset}, row);
    } else {
      builder_.AddGap(CodeOffset{offset});
    }
  }

  const UnwindTable& supplied_;
  bool may_sign_;
  UnwindTableBuilder builder_;
  std::optional<uint32_t> last_start_;
  MaybeRule last_rule_;
  std::optional<infer::SymbolicFrame> frame_;
  infer::Value cfa_;
  // Whether the last row is the rule for `frame_` and `cfa_`. Most instructions change neither, and
  // this saves deriving their rule again.
  bool is_last_row_current_ = false;
  bool is_in_first_block_ = false;
  machine::RegisterMask saved_by_prologue_ = 0;
  machine::RegisterMask lost_ = 0;  // By the last rule that was derived.
  InferredRules result_;
};

// It does no harm to strip an address that has no signature, so one answer serves for all the code.
bool MaySign(const infer::FlowGraph& graph, const InferOptions& options) {
  if (!cpu::kLinkRegister) return false;
  const auto signs = [](const Block& block) {
    return std::ranges::count(block.instructions, Instruction::Op::kSign, &Instruction::op) > 0;
  };
  const auto is_signed = [](const InferOptions::Entry& entry) {
    return entry.rule.return_address_signed;
  };
  return options.supplied.RuleAt({}).value_or(UnwindRule()).return_address_signed ||
         std::ranges::any_of(options.entries, is_signed) ||
         std::ranges::any_of(graph.blocks(), signs);
}

std::vector<infer::Entry> FindEntries(const infer::FlowGraph& graph, const InferOptions& options) {
  std::vector<infer::Entry> entries;
  std::vector<bool> is_entry(graph.blocks().size());
  const auto add = [&](BlockIndex block, const UnwindRule& rule, bool is_stated) {
    if (block == BlockIndex::kNone || is_entry[Raw(block)]) return;
    is_entry[Raw(block)] = true;
    entries.push_back({block, rule, is_stated});
  };
  for (const auto& [offset, rule] : options.entries) add(graph.BlockAt(Raw(offset)), rule, true);
  if (options.entries.empty())
    add(graph.BlockAt(0), options.supplied.RuleAt({}).value_or(layouts::AtEntry()), false);
  if (options.first_call_builds_frame) {
    const auto call = std::ranges::find(graph.blocks(), Instruction::Op::kCall,
                                        [](const Block& block) { return block.last().op; });
    if (call != graph.blocks().end()) add(call->next, layouts::FramePointerBody(), true);
  }
  for (const Block& block : graph.blocks()) {
    if (block.is_called) add(graph.IndexOf(block), layouts::AtEntry(), false);
  }
  return entries;
}

}  // namespace

Result<InferredRules> InferRules(std::span<const uint8_t> code, Address address,
                                 const InferOptions& options) {
  const internal::ScopedActivity activity;
  if (code.empty() || code.size() > kLargestInferredCode)
    return InvalidArgument("the code must be from 1 byte to 16 MiB long");
  if (Status valid = CheckEntries(options.entries, code.size()); !valid.ok()) return valid.error();
  for (size_t i = 0; i < options.supplied.row_count(); ++i) {
    if (const MaybeRule rule = options.supplied.row(i).rule; rule && IsBeyondInference(*rule))
      return InferredRules{options.supplied};
  }

  std::vector<uint32_t> offsets;
  offsets.reserve(options.entries.size());
  for (const InferOptions::Entry& entry : options.entries) offsets.push_back(Raw(entry.offset));
  if (offsets.empty()) offsets = {0};
  const infer::FlowGraph graph(code, address, offsets);
  const infer::Frames frames =
      infer::FollowFrames(graph, FindEntries(graph, options), options.callees_pop_arguments);

  TableWriter table(options.supplied, MaySign(graph, options));
  uint32_t covered = 0;
  for (const Block& block : graph.blocks()) {
    if (covered < block.offset() && !block.follows_padding)
      table.AddNonCode(covered, block.offset());
    table.AddBlock(block, frames.by_block[Raw(graph.IndexOf(block))]);
    covered = std::max(covered, block.last().end());
  }
  table.AddNonCode(covered, static_cast<uint32_t>(code.size()));
  return std::move(table).Finish();
}

}  // namespace vmp
