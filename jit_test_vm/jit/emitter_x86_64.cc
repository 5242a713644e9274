#include "jit_test_vm/jit/emitter.h"

// The registers, and all else that depends on the calling convention, are in convention_*.cc.
namespace jit_test_vm {
namespace {

namespace x86 = asmjit::x86;
using namespace x86::regs;
using asmjit::Label;

x86::Gp Machine(Register reg) {
  static constexpr std::array kByNumber = {rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp,
                                           r8,  r9,  r10, r11, r12, r13, r14, r15};
  return kByNumber[vmp::Raw(reg)];
}

x86::Mem Machine(Slot slot) { return x86::qword_ptr(Machine(slot.base), slot.offset); }

asmjit::Imm Machine(int64_t constant) { return constant; }

asmjit::Operand Machine(const Operand& operand) {
  return std::visit([](auto it) { return asmjit::Operand(Machine(it)); }, operand);
}

x86::CondCode Machine(Condition condition) {
  using enum x86::CondCode;
  static constexpr std::array kCodes = {kE, kNE, kL, kLE, kG, kB};
  return kCodes[vmp::Raw(condition)];
}

}  // namespace

void Emitter::Move(const Operand& to, const Operand& from) {
  if (Machine(to) != Machine(from)) emit(x86::Inst::kIdMov, Machine(to), Machine(from));
}

void Emitter::LoadInt32(Register to, Slot from) {
  movsxd(Machine(to), x86::dword_ptr(Machine(from.base), from.offset));
}

void Emitter::LoadAddress(Register to, Slot slot) { lea(Machine(to), Machine(slot)); }

void Emitter::LoadAddress(Register to, const Label& label) { lea(Machine(to), x86::ptr(label)); }

void Emitter::Add(const Operand& to, int32_t amount) {
  if (amount != 0)
    emit(amount > 0 ? x86::Inst::kIdAdd : x86::Inst::kIdSub, Machine(to), std::abs(amount));
}

void Emitter::Xor(Register to, Register with) { xor_(Machine(to), Machine(with)); }

void Emitter::JumpUnlessIntegers(const Label& label) {
  mov(edx, eax);
  or_(edx, Machine(kSecond).r32());
  test(dl, 1);
  jnz(label);
}

void Emitter::Calculate(Op op, const Label& overflow) {
  if (op == Op::kAdd) add(rax, Machine(kSecond));
  if (op == Op::kSubtract) sub(rax, Machine(kSecond));
  if (op == Op::kMultiply) {
    sar(rax, 1);
    imul(rax, Machine(kSecond));
  }
  // A tagged divisor is even, so idiv itself cannot overflow.
  if (op == Op::kDivide || op == Op::kRemainder) {
    cqo();
    idiv(Machine(kSecond));
    op == Op::kDivide ? add(rax, rax) : mov(rax, rdx);
  }
  if (op != Op::kRemainder) jo(overflow);
}

void Emitter::Compare(Condition condition) {
  cmp(rax, Machine(kSecond));
  set(Machine(condition), al);
  movzx(eax, al);
  add(eax, eax);
}

void Emitter::Jump(const Label& label) { jmp(label); }

void Emitter::Jump(Register target) { jmp(Machine(target)); }

void Emitter::JumpIf(const Operand& left, Condition condition, const Operand& right,
                     const Label& label) {
  emit(x86::Inst::kIdCmp, Machine(left), Machine(right));
  j(Machine(condition), label);
}

void Emitter::JumpIfAnyBit(Register reg, uint8_t mask, const Label& label) {
  test(Machine(reg).r8(), mask);
  jnz(label);
}

void Emitter::Call(const Operand& target, int32_t popped_bytes) {
  CallPopping(Machine(target), popped_bytes);
}

void Emitter::Return(int32_t popped_bytes) { popped_bytes == 0 ? ret() : ret(popped_bytes); }

void Emitter::PlaceReturnAddress() { push(Machine(kReturnAddress)); }

void Emitter::SelectEntry() {
  mov(rax, x86::qword_ptr(Machine(kCallee), offsetof(CallTarget, entry)));
  cmp(Machine(kArgumentCount).r32(),
      x86::dword_ptr(Machine(kCallee), offsetof(CallTarget, parameter_count)));
  cmovne(rax, x86::qword_ptr(Machine(kCallee), offsetof(CallTarget, mismatch_entry)));
}

void Emitter::PushWords(Slot lowest, Missing missing) {
  const Label copy = newLabel();
  const Label done = newLabel();
  ForgetStackPointer();
  if (missing == Missing::kZeroPastArgumentCount) {
    const Label pad = newLabel();
    bind(pad);
    cmp(Machine(kSecond).r32(), Machine(kArgumentCount).r32());
    jbe(copy);
    push(0);
    sub(Machine(kSecond).r32(), 1);
    jmp(pad);
  }
  bind(copy);
  sub(Machine(kSecond), 1);
  jb(done);
  push(x86::qword_ptr(Machine(lowest.base), Machine(kSecond), 3, lowest.offset));
  jmp(copy);
  bind(done);
}

// Generated code does not keep the stack aligned.
void Emitter::ReserveAligned(int32_t bytes) {
  sub(rsp, bytes);
  and_(rsp, -16);
}

void Emitter::Push(std::span<const Operand> words) {
  const bool is_constant = std::holds_alternative<int64_t>(words[0]);
  if (is_constant) Move(kResult, words[0]);
  emit(x86::Inst::kIdPush, Machine(is_constant ? kResult : words[0]));
}

void Emitter::Pop(std::span<const Register> registers) { pop(Machine(registers[0])); }

vmp::Result<vmp::UnwindTable> CompileChecksum(asmjit::CodeHolder& holder,
                                              int64_t (*mix_in)(int64_t, int64_t)) {
  x86::Compiler c(&holder);
  const x86::Gp next = c.newIntPtr();
  const x86::Gp left = c.newInt64();
  const x86::Gp sum = c.newInt64();
  const x86::Gp element = c.newInt64();
  const x86::Gp target = c.newIntPtr();
  const Label loop = c.newLabel();
  const Label done = c.newLabel();

  asmjit::FuncNode* function = c.addFunc(Signature<int64_t, const void*, size_t>());
  function->setArg(0, next);
  function->setArg(1, left);
  c.xor_(sum, sum);
  c.bind(loop);
  c.sub(left, 1);
  c.jb(done);
  c.mov(element, x86::ptr(next));
  c.add(next, sizeof(Value));
  c.mov(target, vmp::Address::Of(mix_in).value());
  asmjit::InvokeNode* call = Invoke(c, target, Signature<int64_t, int64_t, int64_t>());
  call->setArg(0, sum);
  call->setArg(1, element);
  call->setRet(0, sum);
  c.jmp(loop);
  c.bind(done);
  c.ret(sum);
  c.endFunc();
  return vmp::FinalizeWithRules(c);
}

}  // namespace jit_test_vm
