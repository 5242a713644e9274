// The System V convention for x86-64.
#include "jit_test_vm/jit/emitter.h"

namespace jit_test_vm {

const Register kResult = Register::kRax;
const Register kNativeResult = Register::kRax;
const Register kCallee = Register::kRdi;
const Register kArgumentCount = Register::kRsi;
const Register kCallersSp = Register::kRdx;
const Register kSecond = Register::kRcx;
const Register kTarget = Register::kR8;
const Register kReturnAddress = Register::kR10;
const Register kCallersFp = Register::kR11;

const int32_t kHomeSpace = 0;

// The fifth argument is in its register already, the stack grows wherever it is touched, and C
// keeps no vector register.
void Emitter::LoadFifthArgument() {}
void Emitter::ProbeStack(int32_t /*bytes*/) {}
int32_t Emitter::SaveOtherState() { return 0; }  // NOLINT(*-member-functions-to-static)
void Emitter::RestoreOtherState() {}

}  // namespace jit_test_vm
