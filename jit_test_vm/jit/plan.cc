#include "jit_test_vm/jit/plan.h"

#include <algorithm>

#include "jit_test_vm/runtime/vm.h"

namespace jit_test_vm {
namespace {

using vmp::InlinedCallIndex;

constexpr size_t kMaxInlinedInstructions = 40;
constexpr size_t kMaxInliningDepth = 3;
constexpr size_t kMaxStepsBeforeInlining = 4000;

bool IsJump(Op op) { return op == Op::kJump || op == Op::kJumpIfZero || op == Op::kLoop; }

class Planner {
 public:
  Planner(Vm& vm, bool inline_calls) : vm_(vm), inline_calls_(inline_calls) {}

  Plan Run(const Function& function) && {
    plan_.step_of_instruction = Copy({function, InlinedCallIndex::kNone});
    return std::move(plan_);
  }

 private:
  // One copy of a function's code.
  struct Body {
    Reg Renumber(size_t reg) const { return static_cast<Reg>(first_register + reg); }

    const Function& function;
    InlinedCallIndex inlined_call;
    size_t first_register = 0;
    Reg result = 0;  // The caller's register that gets an inlined body's result.
  };

  // Returns the step at which each instruction starts.
  std::vector<size_t> Copy(const Body& body) {
    const Bytecode& bytecode = *body.function.bytecode;
    const bool is_inlined = body.inlined_call != InlinedCallIndex::kNone;
    plan_.register_count =
        std::max(plan_.register_count, body.first_register + bytecode.register_count);
    being_copied_.push_back(&body.function);

    std::vector<size_t> starts;
    std::vector<size_t> jumps;
    Function* speculated = nullptr;
    for (Instruction in : bytecode.instructions) {
      const size_t origin = starts.size();
      starts.push_back(plan_.steps.size());
      for (Reg* reg : {&in.a, &in.b, &in.c}) *reg = body.Renumber(*reg);

      if (in.op == Op::kCheckCallee && !is_inlined) speculated = Speculate(body.function, origin);
      if (in.op == Op::kCall) {
        const Function* callee = in.k == Instruction::kIndirect ? speculated : &vm_.function(in.k);
        if (callee != nullptr && CanInline(*callee)) {
          Inline(body, in, *callee);
          continue;
        }
      }
      if (in.op == Op::kReturn && is_inlined) {
        Add(body, {.op = Op::kMove, .a = body.result, .b = in.b, .at = in.at});
        in = {.op = Op::kJump, .k = std::ssize(bytecode.instructions), .at = in.at};
      }
      if (IsJump(in.op)) jumps.push_back(plan_.steps.size());
      plan_.steps.push_back(
          {in, body.inlined_call, origin, in.op == Op::kCheckCallee ? speculated : nullptr});
    }

    starts.push_back(plan_.steps.size());
    for (const size_t jump : jumps) {
      int64_t& target = plan_.steps[jump].instruction.k;
      target = static_cast<int64_t>(starts[static_cast<size_t>(target)]);
    }
    being_copied_.pop_back();
    return starts;
  }

  void Inline(const Body& caller, const Instruction& call, const Function& callee) {
    const Body body{callee, static_cast<InlinedCallIndex>(plan_.inlined_calls.size()),
                    caller.Renumber(caller.function.bytecode->register_count), call.a};
    plan_.inlined_calls.push_back({SourceOf(vm_.program(), callee), call.at, caller.inlined_call});
    for (size_t i = 0; i < callee.bytecode->parameter_count; ++i) {
      Add(caller, {.op = i < call.count ? Op::kMove : Op::kInteger,
                   .a = body.Renumber(i),
                   .b = i < call.count ? static_cast<Reg>(call.c + i) : Reg{0},
                   .at = call.at});
    }
    Copy(body);
  }

  // Only the outermost function speculates, so a deoptimization has one frame to rebuild.
  Function* Speculate(const Function& function, size_t check) const {
    const Feedback& feedback = function.feedback[check];
    const auto after = std::span(function.bytecode->instructions).subspan(check + 1);
    const Instruction& call = after[after[0].op == Op::kTrace ? 1 : 0];
    const bool is_worth_it = call.op == Op::kCall && feedback.callee != nullptr &&
                             !feedback.saw_other_callees && CanInline(*feedback.callee);
    return is_worth_it ? feedback.callee : nullptr;
  }

  // A callee that makes a tail call is not inlined, because a tail call has to replace a real
  // frame.
  bool CanInline(const Function& callee) const {
    if (!inline_calls_ || callee.host != nullptr || being_copied_.size() > kMaxInliningDepth ||
        plan_.steps.size() > kMaxStepsBeforeInlining ||
        std::ranges::count(being_copied_, &callee) > 0) {
      return false;
    }
    const auto count = [&callee](Op op) {
      return static_cast<size_t>(
          std::ranges::count(callee.bytecode->instructions, op, &Instruction::op));
    };
    return count(Op::kTailCall) == 0 &&
           callee.bytecode->instructions.size() - count(Op::kTrace) <= kMaxInlinedInstructions;
  }

  void Add(const Body& body, const Instruction& in) {
    plan_.steps.push_back({in, body.inlined_call});
  }

  Vm& vm_;
  bool inline_calls_;
  std::vector<const Function*> being_copied_;
  Plan plan_;
};

}  // namespace

Plan MakePlan(Vm& vm, const Function& function, bool inline_calls) {
  return Planner(vm, inline_calls).Run(function);
}

}  // namespace jit_test_vm
