#include "jit_test_vm/runtime/interpreter.h"

#include <alloca.h>

#include <bit>
#include <optional>

#include "jit_test_vm/jit/jit.h"
#include "jit_test_vm/runtime/vm.h"

namespace jit_test_vm {
namespace {

// Tagged integers add, compare and overflow just as the integers inside them do.
[[gnu::always_inline]] inline std::optional<Fault> Calculate(Op op, Value left, Value right,
                                                             Value& result) {
  if (!left.is_integer() || !right.is_integer()) return Fault::kNotAnInteger;
  const int64_t a = left.bits();
  const int64_t b = right.bits();
  if (b == 0 && (op == Op::kDivide || op == Op::kRemainder)) return Fault::kDivisionByZero;
  int64_t bits = 0;
  bool overflowed = false;
  switch (op) {
    case Op::kAdd:
      overflowed = __builtin_add_overflow(a, b, &bits);
      break;
    case Op::kSubtract:
      overflowed = __builtin_sub_overflow(a, b, &bits);
      break;
    case Op::kMultiply:
      overflowed = __builtin_mul_overflow(left.integer(), b, &bits);
      break;
    case Op::kDivide:
      overflowed = __builtin_mul_overflow(a / b, 2, &bits);
      break;
    case Op::kRemainder:
      bits = a % b;
      break;
    case Op::kLess:
      bits = a < b ? 2 : 0;
      break;
    default:
      bits = a <= b ? 2 : 0;
      break;
  }
  if (overflowed) return Fault::kOverflow;
  result = Value::FromBits(bits);
  return std::nullopt;
}

void NoteCallee(Feedback& feedback, Function* callee) {
  if (feedback.callee == nullptr) feedback.callee = callee;
  if (feedback.callee != callee) feedback.saw_other_callees = true;
}

Function& CalleeOf(Vm& vm, const Instruction& call, const Value* registers) {
  return call.k == Instruction::kIndirect ? *registers[call.b].function() : vm.function(call.k);
}

bool IsHot(const VmOptions& options, Feedback& loop) {
  return options.tiers == Tiers::kAuto && ++loop.loop_turns > options.turns_before_osr;
}

}  // namespace

Value Interpret(Vm& vm, Function& function, Arguments arguments,
                const Instruction* deoptimized_at) {
  State& state = vm.state();
  const Bytecode& bytecode = *function.bytecode;
  auto* const r = static_cast<Value*>(alloca(bytecode.register_count * sizeof(Value)));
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
      case Op::kInteger:
        r[in.a] = Value::Integer(in.k);
        break;
      case Op::kFunction:
        r[in.a] = Value::Of(&vm.function(in.k));
        break;
      case Op::kMove:
        r[in.a] = r[in.b];
        break;
      case Op::kLoadGlobal:
        r[in.a] = vm.global(in.k);
        break;
      case Op::kStoreGlobal:
        vm.global(in.k) = r[in.b];
        break;
      case Op::kAdd:
      case Op::kSubtract:
      case Op::kMultiply:
      case Op::kDivide:
      case Op::kRemainder:
      case Op::kLess:
      case Op::kLessOrEqual:
        if (const auto fault = Calculate(in.op, r[in.b], r[in.c], r[in.a]))
          return vm.Fail(in.at, *fault);
        break;
      case Op::kEqual:
      case Op::kNotEqual:
        r[in.a] = Value::Integer(static_cast<int>((r[in.b] == r[in.c]) == (in.op == Op::kEqual)));
        break;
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
      case Op::kTrace:
        state.trace.store(std::bit_cast<TraceEvent>(in.k));
        break;
    }
  }
}

}  // namespace jit_test_vm
