// Microsoft's convention for x86-64.
#include "jit_test_vm/jit/emitter.h"
#include "jit_test_vm/runtime/pages.h"
#include "jit_test_vm/runtime/stack_fields_windows.h"

namespace jit_test_vm {

const Register kResult = Register::kRax;
const Register kNativeResult = Register::kRax;
const Register kCallee = Register::kRcx;
const Register kArgumentCount = Register::kRdx;
const Register kCallersSp = Register::kR8;
const Register kSecond = Register::kR9;
const Register kTarget = Register::kR10;
const Register kReturnAddress = Register::kR11;
const Register kCallersFp = Register::kR9;

const int32_t kHomeSpace = Words(4);

namespace {

namespace x86 = asmjit::x86;

// C keeps xmm6 to xmm15. They are saved lowest, and the fields of the TEB above them.
constexpr uint32_t kFirstKeptVector = 6;
constexpr uint32_t kKeptVectors = 10;
constexpr int32_t kOtherStateSize = Words(size_t{2} * kKeptVectors + kStackFields.size());

x86::Mem VectorSlot(uint32_t index) { return x86::ptr(x86::rsp, Words(2 * index)); }
Slot FieldSlot(size_t index) { return {kStackPointer, Words(size_t{2} * kKeptVectors + index)}; }

x86::Mem InTeb(int32_t field) {
  x86::Mem word = x86::qword_ptr_abs(static_cast<uint64_t>(field));
  word.setSegment(x86::gs);
  return word;
}

}  // namespace

void Emitter::LoadFifthArgument() { Move(kTarget, Slot{kStackPointer, Words(1) + kHomeSpace}); }

void Emitter::ProbeStack(int32_t bytes) {
  const auto page = static_cast<int32_t>(Pages::PageSize());
  for (int32_t below = page; below <= bytes; below += page)
    test(x86::dword_ptr(x86::rsp, -below), x86::eax);
}

int32_t Emitter::SaveOtherState() {
  Add(kStackPointer, -kOtherStateSize);
  for (uint32_t i = 0; i < kKeptVectors; ++i) movups(VectorSlot(i), x86::xmm(kFirstKeptVector + i));
  for (size_t i = 0; i < kStackFields.size(); ++i) {
    mov(x86::rax, InTeb(kStackFields[i]));
    Move(FieldSlot(i), kResult);
  }
  return kOtherStateSize;
}

void Emitter::RestoreOtherState() {
  for (size_t i = 0; i < kStackFields.size(); ++i) {
    Move(kResult, FieldSlot(i));
    mov(InTeb(kStackFields[i]), x86::rax);
  }
  for (uint32_t i = 0; i < kKeptVectors; ++i) movups(x86::xmm(kFirstKeptVector + i), VectorSlot(i));
  Add(kStackPointer, kOtherStateSize);
}

}  // namespace jit_test_vm
