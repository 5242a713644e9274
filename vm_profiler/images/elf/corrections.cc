#include "vm_profiler/images/elf/corrections.h"

#include <algorithm>
#include <map>
#include <set>

#include "codemap/layouts.h"
#include "codemap/machine/instruction_decoder.h"
#include "codemap/machine/symbolic_frame.h"

namespace vmp::internal {
namespace {

using machine::Instruction;
using machine::SymbolicFrame;
using machine::Value;
using Op = Instruction::Op;

constexpr std::array<std::string_view, 4> kUnwinders = {"_Unwind_RaiseException", "_Unwind_Resume",
                                                        "_Unwind_Resume_or_Rethrow",
                                                        "_Unwind_ForcedUnwind"};
constexpr std::string_view kContextSwitch = "swapcontext";

// The new rule for each byte that gets one. An empty rule marks the byte as unknown.
using Changes = std::map<uint32_t, std::optional<UnwindRule>>;

void Change(const Instruction& instruction, std::optional<UnwindRule> rule, Changes& changes) {
  if (rule) rule->provenance = Provenance::kInferred;
  for (uint32_t offset = instruction.offset; offset < instruction.end(); ++offset)
    changes[offset] = rule;
}

// libgcc's unwinder first describes its own frame in a context, to which it passes its return
// address. Once it has found the handler, it passes that context to a function that overwrites the
// frame's saved registers with the handler's. From then on, the context has the only copy of the
// return address.
class UnwinderFlow {
 public:
  UnwinderFlow(std::span<const uint8_t> code, const UnwindTable& rules)
      : code_(code), rules_(rules) {}

  Changes Follow() && {
    paths_.push_back({SymbolicFrame(layouts::AtEntry(), Value::FromOrigin(0),
                                    machine::Tracking::kStackAddresses)});
    while (!paths_.empty()) {
      Path path = std::move(paths_.back());
      paths_.pop_back();
      while (Step(path)) {
      }
    }
    return std::move(changes_);
  }

 private:
  struct Path {           // NOLINT(bugprone-exception-escape): moving a frame does not allocate.
    SymbolicFrame frame;  // Its origin is the CFA.
    uint32_t offset = 0;
    Value context;
    std::optional<Cfa> cfa_when_overwritten;
    bool has_redirected_caller = false;
  };

  // Returns whether the path goes on.
  bool Step(Path& path) {
    if (!seen_.emplace(path.offset, path.cfa_when_overwritten.has_value()).second) return false;
    const std::optional<Instruction> in = machine::Decode(code_, Address(), path.offset);
    const std::optional<UnwindRule> rule = rules_.RuleAt(CodeOffset{path.offset});
    if (!in || !rule) return false;

    if (in->op == Op::kCall) NoteCall(rule->cfa, path);
    if (path.cfa_when_overwritten) Change(*in, Corrected(*rule, path), changes_);
    // On x86-64, this store puts the handler in the place of an older frame's return address.
    path.has_redirected_caller |=
        path.cfa_when_overwritten && in->to.kind == machine::Operand::Kind::kIndexedMemory;
    path.frame.Execute(*in, Value::Anchor(in->offset));
    if (in->op == Op::kCall) path.frame.ReturnFromCall(0, Value::Anchor(in->offset));

    if ((in->op == Op::kJump || in->op == Op::kBranch) && in->target != Instruction::kNowhere) {
      paths_.push_back(path);
      paths_.back().offset = static_cast<uint32_t>(in->target);
    }
    path.offset = in->end();
    const bool falls_through = !in->ends_block() || in->op == Op::kCall || in->op == Op::kBranch;
    return falls_through && path.offset < code_.size();
  }

  static void NoteCall(const Cfa& cfa, Path& path) {
    const Value argument = path.frame[kUnwinderLayout.first_argument];
    if (!argument.is_from_origin() || path.cfa_when_overwritten) return;
    if (argument == path.context) {
      path.cfa_when_overwritten = cfa;
    } else if (!path.context.is_known() &&
               path.frame[kUnwinderLayout.third_argument] == Value::ReturnAddress()) {
      path.context = argument;
    }
  }

  static std::optional<UnwindRule> Corrected(UnwindRule rule, const Path& path) {
    if (path.has_redirected_caller && rule.cfa.base != cpu::kStackPointer) return std::nullopt;
    if (rule.cfa == path.cfa_when_overwritten) {
      rule.return_address =
          Location::AtCfa(path.context.offset + kUnwinderLayout.return_address_in_context);
      rule.registers = {};
      for (const Register reg : Abi::kCalleeSaved) rule.registers[Raw(reg)] = Location::Undefined();
      return rule;
    }
    // The handler's registers are loaded by now. The rule leads there once its CFA has moved too.
    if (path.frame[rule.cfa.base].is_from_origin()) return std::nullopt;
    rule.registers = {};
    return rule;
  }

  const std::span<const uint8_t> code_;
  const UnwindTable& rules_;
  std::vector<Path> paths_;
  std::set<std::pair<uint32_t, bool>> seen_;
  Changes changes_;
};

// The instructions from the one after the load of a new stack pointer, to the push of the address
// at which to resume. It is empty if the code has no such run.
std::vector<Instruction> FindContextLoads(std::span<const uint8_t> code) {
  std::optional<std::vector<Instruction>> run;
  for (uint32_t offset = 0; offset < code.size();) {
    const std::optional<Instruction> in = machine::Decode(code, Address(), offset);
    if (!in || (run && !in->loads() && in->op != Op::kPush)) break;
    if (run) run->push_back(*in);
    if (run && in->op == Op::kPush) return *run;
    if (in->op == Op::kMove && in->loads() && in->to.Is(cpu::kStackPointer)) run.emplace();
    offset = in->end();
  }
  return {};
}

// Once swapcontext has loaded the new stack pointer, its caller is the new context. Each register
// of that is in the `ucontext_t` until it is loaded.
Changes CorrectContextSwitch(std::span<const uint8_t> code) {
  const std::vector<Instruction> loads = FindContextLoads(code);
  if (loads.empty() || !loads.back().from.is_register()) return {};
  const Register resumes_at = loads.back().from.reg;
  UnwindRule rule{.cfa = Cfa::At(cpu::kStackPointer, 0),
                  .return_address = Location::In(resumes_at)};
  Changes changes;
  for (size_t i = loads.size(); i-- > 0;) {
    const Instruction& in = loads[i];
    const Location source = Location::At(in.from.reg, in.from.offset);
    if (in.to.Is(resumes_at)) rule.return_address = source;
    if (in.to.is_register() && IsCalleeSaved(in.to.reg)) rule = rule.With(in.to.reg, source);
    Change(in, rule, changes);
  }
  return changes;
}

// With a link register, swapcontext stores that in the old context and then overwrites it. The rest
// of the function is marked as unknown.
Changes MarkOnceLinkIsLost(std::span<const uint8_t> code, Register link) {
  Changes changes;
  bool is_lost = false;
  for (uint32_t offset = 0; offset < code.size();) {
    const std::optional<Instruction> in = machine::Decode(code, Address(), offset);
    if (!in) break;
    if (is_lost) Change(*in, std::nullopt, changes);
    is_lost |= in->Writes(link);
    offset = in->end();
  }
  return changes;
}

Changes ChangesFor(std::string_view function, std::span<const uint8_t> code,
                   const UnwindTable& rules) {
  if (function != kContextSwitch) return UnwinderFlow(code, rules).Follow();
  return cpu::kLinkRegister ? MarkOnceLinkIsLost(code, *cpu::kLinkRegister)
                            : CorrectContextSwitch(code);
}

}  // namespace

bool NeedsCorrection(std::string_view function) {
  return function == kContextSwitch || std::ranges::count(kUnwinders, function) > 0;
}

std::optional<UnwindTable> CorrectRules(std::string_view function, std::span<const uint8_t> code,
                                        const UnwindTable& rules) {
  const Changes changes = ChangesFor(function, code, rules);
  if (changes.empty()) return std::nullopt;

  UnwindTableBuilder builder;
  std::optional<UnwindRule> last;
  for (uint32_t offset = 0; offset < code.size(); ++offset) {
    const auto changed = changes.find(offset);
    const std::optional<UnwindRule> rule =
        changed != changes.end() ? changed->second : rules.RuleAt(CodeOffset{offset});
    if (offset > 0 && rule == last) continue;
    rule ? builder.Add(CodeOffset{offset}, *rule) : builder.AddGap(CodeOffset{offset});
    last = rule;
  }
  Result<UnwindTable> table = builder.Build();
  return table.ok() ? std::optional(std::move(table).value()) : std::nullopt;
}

}  // namespace vmp::internal
