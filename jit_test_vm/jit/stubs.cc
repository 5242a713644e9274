#include "jit_test_vm/jit/stubs.h"

#include "jit_test_vm/jit/emitter.h"

namespace jit_test_vm {
namespace {

using namespace x86::regs;

constexpr std::array kSavedAfterRbp = {rbx, r12, r13, r14, r15};

void PushCalleeSaved(Emitter& a) {
  for (const x86::Gp& reg : kSavedAfterRbp) a.push(reg);
}

void PopCalleeSavedAndReturn(Emitter& a) {
  for (size_t i = kSavedAfterRbp.size(); i-- > 0;) a.pop(kSavedAfterRbp[i]);
  a.pop(rbp);
  a.ret();
}

// vmp::layouts::EntryFrame. Its arguments are in rdi, rsi, rdx, rcx and r8.
void EmitEntry(Emitter& a) {
  a.push(rbp);
  a.mov(rbp, rsp);
  PushCalleeSaved(a);
  a.mov(kState, rdi);
  a.mov(kCallee, rsi);
  a.mov(kArgumentCount, ecx);
  a.mov(rax, rdx);
  a.mov(kCallersSp, rsp);
  a.PushWords(rax, 0);
  a.call(r8);
  a.lea(rsp, x86::ptr(rbp, -Words(kSavedAfterRbp.size())));
  PopCalleeSavedAndReturn(a);
}

// The adaptor, the exit and the bridge take any number of arguments, so no constant gives their
// caller's stack pointer. They keep it in a slot, as in vmp::layouts::ArgumentsAdaptor.
void EnterVariadicFrame(Emitter& a) {
  a.Assume(vmp::layouts::ArgumentsAdaptor(kLinks)[0]);
  a.push(rbp);
  a.mov(rbp, rsp);
  a.push(kCallersSp);
}

void LoadLinks(Emitter& a, const x86::Gp& callers_fp) {
  a.mov(kCallersSp, x86::qword_ptr(rbp, -Words(1)));
  a.mov(kReturnAddress, x86::qword_ptr(rbp, Words(1)));
  a.mov(callers_fp, x86::qword_ptr(rbp));
}

void LeaveVariadicFrame(Emitter& a) {
  LoadLinks(a, rbp);
  a.mov(rsp, kCallersSp);
  a.push(kReturnAddress);
  a.ret();
}

// Returns the offset at which its call returns.
vmp::CodeOffset EmitAdaptor(Emitter& a) {
  const asmjit::Label pad = a.newLabel();
  const asmjit::Label copy = a.newLabel();
  EnterVariadicFrame(a);
  a.mov(kCallersSp, rsp);
  a.mov(ecx, x86::dword_ptr(kCallee, offsetof(CallTarget, parameter_count)));
  a.ForgetStackPointer();
  a.bind(pad);
  a.cmp(ecx, kArgumentCount);
  a.jbe(copy);
  a.push(0);
  a.sub(ecx, 1);
  a.jmp(pad);
  a.bind(copy);
  a.PushWords(rbp, Words(2));
  a.mov(kArgumentCount, x86::dword_ptr(kCallee, offsetof(CallTarget, parameter_count)));
  a.call(Field(kCallee, offsetof(CallTarget, entry)));
  const vmp::CodeOffset return_offset = a.here();
  LeaveVariadicFrame(a);
  return return_offset;
}

// vmp::layouts::ExitFrame, up to the native function's return. The record is complete before the
// one store that publishes it.
void CallNative(Emitter& a) {
  using Link = vmp::RecordLink<vmp::ExitFrame>;
  const x86::Mem previous = Field(rsp, offsetof(vmp::ExitFrame, link) + offsetof(Link, previous));
  const x86::Mem newest_exit_frame = Field(r8, offsetof(vmp::Stack, exit_frames));
  const asmjit::Label returned = a.newLabel();

  EnterVariadicFrame(a);
  a.sub(rsp, sizeof(vmp::ExitFrame));
  a.and_(rsp, -16);  // Generated code does not keep the stack aligned.
  a.mov(r8, Field(kState, offsetof(State, stack)));
  a.mov(rax, newest_exit_frame);
  a.mov(previous, rax);
  a.xor_(rax, rsp);
  a.mov(Field(rsp, offsetof(vmp::ExitFrame, link) + offsetof(Link, seal)), rax);
  a.lea(rax, x86::ptr(returned));
  a.mov(Field(rsp, offsetof(vmp::ExitFrame, return_address)), rax);
  a.mov(Field(rsp, offsetof(vmp::ExitFrame, stack_pointer)), rsp);
  a.mov(Field(rsp, offsetof(vmp::ExitFrame, frame_pointer)), rbp);
  a.mov(newest_exit_frame, rsp);

  a.mov(ecx, kArgumentCount);
  a.lea(rdx, x86::ptr(rbp, Words(2)));
  a.mov(rsi, kCallee);
  a.mov(rdi, kState);
  a.call(Field(rsi, offsetof(CallTarget, native)));
  a.bind(returned);

  a.mov(r8, Field(kState, offsetof(State, stack)));
  a.mov(rcx, previous);
  a.mov(newest_exit_frame, rcx);
}

void EmitExit(Emitter& a) {
  CallNative(a);
  LeaveVariadicFrame(a);
}

void EmitBridge(Emitter& a, const Stubs& stubs) {
  const asmjit::Label tail_call = a.newLabel();
  CallNative(a);
  a.cmp(rax, Value::TailCall().bits());
  a.je(tail_call);
  LeaveVariadicFrame(a);
  a.bind(tail_call);
  LoadLinks(a, kCallersFp);
  a.mov(rax, stubs.pending_tail_call.value());
  a.jmp(rax);
}

// A shuffle whose arguments come from the State, and so cannot overlap their destination.
void EmitPendingTailCall(Emitter& a, const Stubs& stubs) {
  a.DropAdaptor(stubs.adaptor_return);
  a.mov(rbp, kCallersFp);
  a.mov(rsp, kCallersSp);
  a.mov(kCallee, Field(kState, offsetof(State, pending_callee)));
  a.mov(rcx, Field(kState, offsetof(State, pending_count)));
  a.mov(kArgumentCount, ecx);
  a.PushWords(kState, offsetof(State, pending_arguments));
  a.push(kReturnAddress);
  a.SelectEntry();
  a.jmp(rax);
}

// A suspended stack ends in this frame. What is saved in *rdi is its CFA.
constexpr int32_t kSwitchFrameSize = Words(2 + kSavedAfterRbp.size());

vmp::UnwindRule SuspendStack(Emitter& a) {
  a.push(rbp);
  PushCalleeSaved(a);
  a.lea(rax, x86::ptr(rsp, kSwitchFrameSize));
  a.mov(x86::ptr(rdi), rax);
  return a.CurrentRule();
}

void EmitSwitchStacks(Emitter& a) {
  const vmp::UnwindRule suspended = SuspendStack(a);
  a.lea(rsp, x86::ptr(rsi, -kSwitchFrameSize));
  a.Assume(suspended);  // The same frame, on the other stack.
  PopCalleeSavedAndReturn(a);
}

// The coroutine's outermost frame has its CFA on the resumer's stack, so a walk just goes on there.
void EmitStartCoroutine(Emitter& a) {
  vmp::UnwindRule on_new_stack = SuspendStack(a);
  on_new_stack.cfa = vmp::Cfa::LoadedFrom(vmp::Register::kRsp, 0);
  a.mov(rsp, rdi);
  a.Assume(on_new_stack);
  a.mov(rdi, rdx);
  a.call(rsi);
  a.mov(rax, x86::qword_ptr(rsp));
  a.lea(rsp, x86::ptr(rax, -kSwitchFrameSize));
  PopCalleeSavedAndReturn(a);
}

int64_t MixIn(int64_t sum, int64_t bits) {
  constexpr int64_t kPrime = 1'000'000'007;
  return (sum * 31 + Value::FromBits(bits).integer() % kPrime + kPrime) % kPrime;
}

// Built with asmjit's Compiler, which lays out the frame itself.
vmp::Result<EmittedCode> EmitChecksum() {
  CodeBuffer buffer;
  x86::Compiler c(&buffer.holder);
  const x86::Gp next = c.newIntPtr();
  const x86::Gp left = c.newInt64();
  const x86::Gp sum = c.newInt64();
  const x86::Gp element = c.newInt64();
  const x86::Gp mix_in = c.newIntPtr();
  const asmjit::Label loop = c.newLabel();
  const asmjit::Label done = c.newLabel();

  asmjit::FuncNode* function = c.addFunc(asmjit::FuncSignatureT<int64_t, const void*, size_t>());
  function->setArg(0, next);
  function->setArg(1, left);
  c.xor_(sum, sum);
  c.bind(loop);
  c.sub(left, 1);
  c.jb(done);
  c.mov(element, x86::ptr(next));
  c.add(next, sizeof(Value));
  c.mov(mix_in, vmp::Address::Of(&MixIn).value());
  asmjit::InvokeNode* call = nullptr;
  c.invoke(&call, mix_in, asmjit::FuncSignatureT<int64_t, int64_t, int64_t>());
  call->setArg(0, sum);
  call->setArg(1, element);
  call->setRet(0, sum);
  c.jmp(loop);
  c.bind(done);
  c.ret(sum);
  c.endFunc();

  return buffer.Take({.function = {"checksum"}, .tier = vmp::Tier::kStub},
                     vmp::FinalizeWithRules(c), {{{}, Sequence::kStub}});
}

// Remembers the first failure, so that the list of stubs reads straight through.
class Installer {
 public:
  explicit Installer(CodeSpace& space) : space_(space) {}

  vmp::Address Install(const char* name, const std::function<void(Emitter&)>& emit) {
    Emitter a;
    a.Begin(Sequence::kStub);
    emit(a);
    return Install(a.Finish({.function = {name}, .tier = vmp::Tier::kStub}));
  }

  vmp::Address Install(vmp::Result<EmittedCode> emitted) {
    const vmp::Result<Code*> code =
        emitted.ok() ? space_.Install(std::make_unique<Code>(Code{.activations = 1}),
                                      std::move(emitted).value())
                     : emitted.error();
    if (code.ok()) return code.value()->range.start;
    if (status.ok()) status = code.error();
    return {};
  }

  vmp::Status status;

 private:
  CodeSpace& space_;
};

template <typename Signature>
void Bind(Signature*& function, vmp::Address code) {
  function = code.As<Signature>();
}

}  // namespace

vmp::Result<Stubs> InstallStubs(CodeSpace& space) {
  Installer installer(space);
  Stubs stubs;
  Bind(stubs.entry, installer.Install("entry", EmitEntry));
  stubs.exit = installer.Install("exit", EmitExit);
  vmp::CodeOffset return_offset{};
  stubs.adaptor =
      installer.Install("arguments adaptor", [&](Emitter& a) { return_offset = EmitAdaptor(a); });
  stubs.adaptor_return = stubs.adaptor + vmp::Raw(return_offset);
  stubs.pending_tail_call =
      installer.Install(kPendingTailCallName, [&](Emitter& a) { EmitPendingTailCall(a, stubs); });
  stubs.bridge = installer.Install("interpreter bridge", [&](Emitter& a) { EmitBridge(a, stubs); });
  Bind(stubs.start_coroutine, installer.Install("start coroutine", EmitStartCoroutine));
  Bind(stubs.switch_stacks, installer.Install("switch stacks", EmitSwitchStacks));
  Bind(stubs.checksum, installer.Install(EmitChecksum()));
  if (!installer.status.ok()) return installer.status.error();
  return stubs;
}

}  // namespace jit_test_vm
