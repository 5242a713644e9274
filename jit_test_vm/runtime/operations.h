// What both interpreters do alike.
#pragma once

#include <bit>
#include <optional>

#include "jit_test_vm/runtime/vm.h"

namespace jit_test_vm {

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

inline Function& CalleeOf(Vm& vm, const Instruction& call, const Value* registers) {
  return call.k == Instruction::kIndirect ? *registers[call.b].function() : vm.function(call.k);
}

// Executes an instruction that does not change the flow of control. `r` is the frame's registers.
[[gnu::always_inline]] inline std::optional<Fault> Compute(Vm& vm, const Instruction& in,
                                                           Value* r) {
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
    case Op::kEqual:
    case Op::kNotEqual:
      r[in.a] = Value::Integer(static_cast<int>((r[in.b] == r[in.c]) == (in.op == Op::kEqual)));
      break;
    case Op::kTrace:
      vm.state().trace.store(std::bit_cast<TraceEvent>(in.k));
      break;
    default:
      return Calculate(in.op, r[in.b], r[in.c], r[in.a]);
  }
  return std::nullopt;
}

}  // namespace jit_test_vm
