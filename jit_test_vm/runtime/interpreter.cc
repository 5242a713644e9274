#include "jit_test_vm/runtime/interpreter.h"

#include "jit_test_vm/jit/jit.h"
#include "jit_test_vm/runtime/operations.h"

namespace jit_test_vm {
namespace {

void NoteCallee(Feedback& feedback, Function* callee) {
  if (feedback.callee == nullptr) feedback.callee = callee;
  if (feedback.callee != callee) feedback.saw_other_callees = true;
}

bool IsHot(const VmOptions& options, Feedback& loop) {
  return options.tiers == Tiers::kAuto && ++loop.loop_turns > options.turns_before_osr;
}

}  // namespace

Value Interpret(Vm& vm, Function& function, Arguments arguments,
                const Instruction* deoptimized_at) {
  State& state = vm.state();
  const Bytecode& bytecode = *function.bytecode;
  auto* const r = static_cast<Value*>(__builtin_alloca(bytecode.register_count * sizeof(Value)));
  if (vmp::Address::Of(__builtin_frame_address(0)) < state.stack_limit) {
    return vm.Fail(state.call_site, Fault::kStackOverflow);
  }
  const bool deoptimized = deoptimized_at != nullptr;
  const size_t given =
      std::min(arguments.size(), deoptimized ? SIZE_MAX : bytecode.parameter_count);
  std::fill(std::copy_n(arguments.begin(), given, r), r + bytecode.register_count, Value());

  const Instruction* const code = bytecode.instructions.data();
  const Instruction* next = deoptimized ? deoptimized_at : code;
  const auto feedback = [&](const Instruction& at) -> Feedback& {
    return function.feedback[static_cast<size_t>(&at - code)];
  };

  // These two lines are all that the profiler asks of an interpreter.
  vmp::ScopedInterpretedFrame frame(*state.stack, next, /*replaces_compiled_frame=*/deoptimized);
  for (;;) {
    frame.set_position(next);

    const Instruction& in = *next++;
    switch (in.op) {
      case Op::kJump:
        next = code + in.k;
        break;
      case Op::kJumpIfZero:
        if (r[in.b] == Value()) next = code + in.k;
        break;
      case Op::kLoop:
        next = code + in.k;
        if (!IsHot(vm.options(), feedback(in))) break;
        if (const Value result = vm.jit().RunLoop(function, static_cast<size_t>(in.k), r);
            result != Value::Deoptimized()) {
          return result;
        }
        feedback(in).loop_turns = 0;
        next = code + state.resume_at;
        break;
      case Op::kCheckCallee:
        if (r[in.b].function() == nullptr) return vm.Fail(in.at, Fault::kNotAFunction);
        NoteCallee(feedback(in), r[in.b].function());
        break;
      case Op::kCall:
        state.call_site = in.at;
        r[in.a] = vm.Call(CalleeOf(vm, in, r), {r + in.c, in.count});
        if (r[in.a] == Value::Error()) return Value::Error();
        break;
      case Op::kTailCall:
        state.call_site = in.at;
        return state.MakeTailCall(CalleeOf(vm, in, r), {r + in.c, in.count});
      case Op::kReturn:
        return r[in.b];
      default:
        if (const auto fault = Compute(vm, in, r)) return vm.Fail(in.at, *fault);
    }
  }
}

}  // namespace jit_test_vm
