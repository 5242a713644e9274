// Single-steps generated code that nothing registers, in the shapes that real JITs give it.
#include <asmjit/x86.h>
#include <gmock/gmock.h>

#include "jit_test_vm/jit/asmjit_names.h"
#include "vm_profiler/verifier.h"

namespace vmp {
namespace {

using namespace asmjit::x86;  // NOLINT(google-build-using-namespace)
using asmjit::Label;

void Callback() { asm volatile(""); }

// The generated function is given Callback in rdi.
class Tracing : public testing::Test {
 protected:
  Tracing() {
    code_.init(runtime_.environment());
    code_.attach(&a);
  }

  VerifyReport Step(VerifyOptions::Unwinder unwinder = VerifyOptions::Unwinder::kRulesOrTracing) {
    if (function_ == nullptr) runtime_.add(&function_, &code_);
    return Verify([this] { function_(Callback); }, {.unwinder = unwinder}).value();
  }

  // The second check shows that no rule or frame pointer could have done the tracer's job.
  void ExpectExact() {
    const VerifyReport report = Step();
    EXPECT_TRUE(report.exact()) << report;
    EXPECT_FALSE(Step(VerifyOptions::Unwinder::kRules).exact());
  }

 private:
  asmjit::JitRuntime runtime_;
  asmjit::CodeHolder code_;
  void (*function_)(void (*)()) = nullptr;

 protected:
  Assembler a;
};

TEST_F(Tracing, AFrameWithNoFramePointerAndALoop) {
  const Label again = a.newLabel();
  a.push(rbx), a.push(rbp), a.sub(rsp, 24);
  a.mov(rbp, rdi), a.mov(ebx, 3);
  a.bind(again);
  a.push(rax), a.push(rax), a.call(rbp), a.add(rsp, 16);
  a.dec(ebx), a.jnz(again);
  a.add(rsp, 24), a.pop(rbp), a.pop(rbx), a.ret();
  ExpectExact();
}

TEST_F(Tracing, ACalleeThatPopsItsArguments) {
  const Label callee = a.newLabel();
  a.push(rbx), a.push(1), a.push(2), a.call(callee), a.pop(rbx), a.ret();
  a.bind(callee);
  a.push(rax), a.call(rdi), a.pop(rax), a.ret(16);
  ExpectExact();
}

TEST_F(Tracing, AnInterpreterThatDispatchesThroughATable) {
  const Label table = a.newLabel();
  const Label call = a.newLabel();
  const Label leave = a.newLabel();
  const auto dispatch = [&](int opcode) {
    a.mov(eax, opcode), a.lea(rcx, ptr(table)), a.jmp(qword_ptr(rcx, rax, 3));
  };
  a.push(rbx), a.sub(rsp, 32);
  dispatch(0);
  a.bind(call);
  a.call(rdi);
  dispatch(1);
  a.bind(leave);
  a.add(rsp, 32), a.pop(rbx), a.ret();
  a.align(asmjit::AlignMode::kData, 8);
  a.bind(table);
  a.embedLabel(call), a.embedLabel(leave);
  ExpectExact();
}

TEST_F(Tracing, AFrameWhoseSizeIsInADescriptor) {
  a.sub(rsp, 48), a.push(48 << 8), a.call(rdi);
  a.pop(rcx), a.shr(rcx, 8), a.add(rsp, rcx), a.ret();
  ExpectExact();
}

TEST_F(Tracing, AReturnAddressThatIsHeldInARegisterOverACall) {
  const Label stub = a.newLabel();
  a.push(r12), a.call(stub), a.pop(r12), a.ret();
  a.bind(stub);
  a.pop(r12), a.call(rdi), a.jmp(r12);
  ExpectExact();
}

TEST_F(Tracing, ACallThatNeverReturnsDoesNotLeadIntoTheNextFunction) {
  const Label fail = a.newLabel();
  const Label returned = a.newLabel();
  // A path that ran on from `fail` would take this stale address for the frame's own.
  a.lea(rax, ptr(returned)), a.push(rax);
  a.test(rdi, rdi), a.jz(fail);
  a.call(rdi);
  a.bind(returned);
  a.mov(rax, asmjit::imm(Callback)), a.call(rax), a.pop(rax), a.ret();
  a.bind(fail);
  a.call(rdi);
  a.push(rbp), a.mov(rbp, rsp), a.pop(rbp), a.ret();
  ExpectExact();
}

}  // namespace
}  // namespace vmp
