// The emitter's operations for AArch64. Any of them may overwrite x16 and x17.
#include "jit_test_vm/jit/emitter.h"

namespace jit_test_vm {

const Register kResult = Register::kX9;
const Register kNativeResult = Register::kX0;
const Register kCallee = Register::kX0;
const Register kArgumentCount = Register::kX1;
const Register kCallersSp = Register::kX2;
const Register kSecond = Register::kX3;
const Register kTarget = Register::kX4;
const Register kReturnAddress = Register::kX10;
const Register kCallersFp = Register::kX11;

namespace {

namespace a64 = asmjit::a64;
using namespace a64::regs;
using asmjit::Label;
using asmjit::arm::CondCode;

constexpr int32_t kFirstSavedVector = 8, kSavedVectorCount = 8;
constexpr int32_t kImmediateLimit = 1 << 12;

a64::Gp Machine(Register reg) { return reg == kStackPointer ? sp : a64::x(vmp::Raw(reg)); }

CondCode Machine(Condition condition) {
  using enum CondCode;
  static constexpr std::array kCodes = {kEQ, kNE, kLT, kLE, kGT, kLO};
  return kCodes[vmp::Raw(condition)];
}

a64::Mem Memory(Emitter& a, Slot slot, Register scratch) {
  constexpr int32_t kLowestOffset = -256;
  if (slot.offset >= kLowestOffset && slot.offset < Words(kImmediateLimit))
    return a64::ptr(Machine(slot.base), slot.offset);
  a.LoadAddress(scratch, slot);
  return a64::ptr(Machine(scratch));
}

// Returns a register that holds the operand, and loads `scratch` if need be. It is never the stack
// pointer, which most instructions cannot name.
a64::Gp InRegister(Emitter& a, const Operand& operand, Register scratch) {
  if (const auto* reg = std::get_if<Register>(&operand); reg != nullptr && *reg != kStackPointer)
    return Machine(*reg);
  if (const auto* constant = std::get_if<int64_t>(&operand); constant != nullptr && *constant == 0)
    return xzr;
  a.Move(scratch, operand);
  return Machine(scratch);
}

}  // namespace

void Emitter::Move(const Operand& to, const Operand& from) {
  if (const auto* slot = std::get_if<Slot>(&to)) {
    const a64::Gp value = InRegister(*this, from, Register::kX17);
    str(value, Memory(*this, *slot, Register::kX16));
    return;
  }
  const Register target = std::get<Register>(to);
  if (const auto* slot = std::get_if<Slot>(&from)) {
    ldr(Machine(target), Memory(*this, *slot, target));
  } else if (const auto* constant = std::get_if<int64_t>(&from)) {
    mov(Machine(target), *constant);
  } else if (std::get<Register>(from) != target) {
    mov(Machine(target), Machine(std::get<Register>(from)));
  }
}

void Emitter::LoadInt32(Register to, Slot from) {
  ldrsw(Machine(to), a64::ptr(Machine(from.base), from.offset));
}

void Emitter::LoadAddress(Register to, Slot slot) {
  const asmjit::InstId id = slot.offset < 0 ? a64::Inst::kIdSub : a64::Inst::kIdAdd;
  const int32_t low = std::abs(slot.offset) % kImmediateLimit;
  const int32_t high = std::abs(slot.offset) - low;
  if (high != 0) emit(id, Machine(to), Machine(slot.base), high);
  emit(id, Machine(to), Machine(high != 0 ? to : slot.base), low);
}

void Emitter::LoadAddress(Register to, const Label& label) { adr(Machine(to), label); }

void Emitter::Add(const Operand& to, int32_t amount) {
  if (amount == 0) return;
  const Register sum =
      std::holds_alternative<Register>(to) ? std::get<Register>(to) : Register::kX17;
  Move(sum, to);
  LoadAddress(sum, Slot{sum, amount});
  Move(to, sum);
}

void Emitter::Xor(Register to, Register with) {
  eor(Machine(to), Machine(to), InRegister(*this, with, Register::kX16));
}

void Emitter::JumpUnlessIntegers(const Label& label) {
  orr(x16, x9, x3);
  JumpIfAnyBit(Register::kX16, 1, label);
}

void Emitter::Calculate(Op op, const Label& overflow) {
  if (op == Op::kMultiply) {
    asr(x16, x9, 1);
    mul(x9, x16, x3);
    smulh(x16, x16, x3);
    asr(x17, x9, 63);
    cmp(x16, x17);
    b_ne(overflow);
    return;
  }
  if (op == Op::kAdd) adds(x9, x9, x3);
  if (op == Op::kSubtract) subs(x9, x9, x3);
  if (op == Op::kDivide || op == Op::kRemainder) {
    sdiv(x16, x9, x3);
    op == Op::kDivide ? adds(x9, x16, x16) : msub(x9, x16, x3, x9);
  }
  if (op != Op::kRemainder) b_vs(overflow);
}

void Emitter::Compare(Condition condition) {
  cmp(x9, x3);
  cset(x9, Machine(condition));
  add(x9, x9, x9);
}

void Emitter::Jump(const Label& label) { b(label); }

void Emitter::Jump(Register target) { br(Machine(target)); }

void Emitter::JumpIf(const Operand& left, Condition condition, const Operand& right,
                     const Label& label) {
  const a64::Gp first = InRegister(*this, left, Register::kX16);
  const auto* constant = std::get_if<int64_t>(&right);
  constant != nullptr ? cmp(first, *constant)
                      : cmp(first, InRegister(*this, right, Register::kX17));
  b(Machine(condition), label);
}

void Emitter::JumpIfAnyBit(Register reg, uint8_t mask, const Label& label) {
  tst(Machine(reg), mask);
  b_ne(label);
}

void Emitter::Call(const Operand& target, int32_t popped_bytes) {
  CallPopping(InRegister(*this, target, Register::kX17), popped_bytes);
}

void Emitter::Return(int32_t popped_bytes) {
  Add(kStackPointer, popped_bytes);
  ret(x30);
}

void Emitter::PlaceReturnAddress() { mov(x30, Machine(kReturnAddress)); }

void Emitter::SelectEntry() {
  static_assert(offsetof(CallTarget, mismatch_entry) == offsetof(CallTarget, entry) + Words(1));
  ldp(x9, x16, a64::ptr(x0, offsetof(CallTarget, entry)));
  LoadInt32(Register::kX17, Field(kCallee, offsetof(CallTarget, parameter_count)));
  cmp(x1, x17);
  csel(x9, x9, x16, CondCode::kEQ);
}

void Emitter::PushWords(Slot lowest, Missing missing) {
  const Label copy = newLabel();
  const Label store = newLabel();
  const Label done = newLabel();
  add(x16, x3, 1);
  lsr(x16, x16, 1);
  mov(x17, sp);
  sub(x17, x17, x16, a64::lsl(4));
  mov(sp, x17);
  LoadAddress(Register::kX16, lowest);
  bind(copy);
  subs(x3, x3, 1);
  b_lo(done);
  if (missing == Missing::kZeroPastArgumentCount) {
    mov(x17, 0);
    cmp(x3, x1);
    b_hs(store);
  }
  ldr(x17, a64::ptr(x16, x3, a64::lsl(3)));
  bind(store);
  str(x17, a64::ptr(sp, x3, a64::lsl(3)));
  b(copy);
  bind(done);
}

// The stack is always aligned here. The stack pointer is forgotten all the same, so that these
// frames are unwound through their frame pointer, as they are on x86-64.
void Emitter::ReserveAligned(int32_t bytes) {
  ForgetStackPointer();
  Add(kStackPointer, -Padded(static_cast<size_t>(bytes / vmp::kWordSize)));
}

const int32_t kHomeSpace = 0;

// The fifth argument is in its register already, and the stack grows wherever it is touched.
void Emitter::LoadFifthArgument() {}
void Emitter::ProbeStack(int32_t /*bytes*/) {}

int32_t Emitter::SaveOtherState() {
  for (uint32_t i = kFirstSavedVector; i < kFirstSavedVector + kSavedVectorCount; i += 2)
    stp(a64::d(i), a64::d(i + 1), a64::ptr_pre(sp, -16));
  return Words(kSavedVectorCount);
}

void Emitter::RestoreOtherState() {
  for (uint32_t end = kFirstSavedVector + kSavedVectorCount; end > kFirstSavedVector; end -= 2)
    ldp(a64::d(end - 2), a64::d(end - 1), a64::ptr_post(sp, 16));
}

void Emitter::Push(std::span<const Operand> words) {
  const a64::Gp low = InRegister(*this, words[0], Register::kX16);
  const a64::Gp high = InRegister(*this, words.size() > 1 ? words[1] : 0, Register::kX17);
  stp(low, high, a64::ptr_pre(sp, -16));
}

void Emitter::Pop(std::span<const Register> registers) {
  ldp(Machine(registers[0]), registers.size() > 1 ? Machine(registers[1]) : a64::Gp(xzr),
      a64::ptr_post(sp, 16));
}

vmp::Result<vmp::UnwindTable> CompileChecksum(asmjit::CodeHolder& holder,
                                              int64_t (*mix_in)(int64_t, int64_t)) {
  a64::Compiler c(&holder);
  const a64::Gp next = c.newIntPtr();
  const a64::Gp left = c.newInt64();
  const a64::Gp sum = c.newInt64();
  const a64::Gp element = c.newInt64();
  const a64::Gp target = c.newIntPtr();
  const Label loop = c.newLabel();
  const Label done = c.newLabel();

  asmjit::FuncNode* function = c.addFunc(Signature<int64_t, const void*, size_t>());
  function->setArg(0, next);
  function->setArg(1, left);
  c.mov(sum, 0);
  c.bind(loop);
  c.subs(left, left, 1);
  c.b_lo(done);
  c.ldr(element, a64::ptr(next));
  c.add(next, next, sizeof(Value));
  c.mov(target, vmp::Address::Of(mix_in).value());
  asmjit::InvokeNode* call = Invoke(c, target, Signature<int64_t, int64_t, int64_t>());
  call->setArg(0, sum);
  call->setArg(1, element);
  call->setRet(0, sum);
  c.b(loop);
  c.bind(done);
  c.ret(sum);
  c.endFunc();
  return vmp::FinalizeWithRules(c);
}

}  // namespace jit_test_vm
