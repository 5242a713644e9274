#include "jit_test_vm/jit/stubs.h"

#include "jit_test_vm/jit/emitter.h"

namespace jit_test_vm {
namespace {

constexpr std::span<const Register> kSavedAfterRecord =
    std::span(vmp::cpu::kCalleeSaved).subspan(1);

void RestoreAllAndReturn(Emitter& a) {
  a.RestoreRegisters(kSavedAfterRecord);
  a.PopRecord();
  a.Return();
}

// Builds the frame of vmp::layouts::EntryFrame. C++ calls it, with the arguments of Stubs::entry.
void EmitEntry(Emitter& a) {
  a.LoadFifthArgument();
  a.PushRecord();
  a.Move(kFramePointer, kStackPointer);
  a.SaveRegisters(kSavedAfterRecord);
  a.Move(kState, kCallee);
  a.Move(kCallee, kArgumentCount);
  a.Move(kArgumentCount, kSecond);
  a.Move(kResult, kCallersSp);
  a.Move(kCallersSp, kStackPointer);
  a.PushWords({kResult});
  a.Call(kTarget);
  a.Move(kNativeResult, kResult);
  a.LoadAddress(kStackPointer, Slot{kFramePointer, -Padded(kSavedAfterRecord.size())});
  RestoreAllAndReturn(a);
}

// The adaptor, the exit and the bridge take any number of arguments, so no constant gives their
// caller's stack pointer. They keep it in a slot, as in vmp::layouts::ArgumentsAdaptor.
void EnterVariadicFrame(Emitter& a) {
  a.Assume(vmp::layouts::ArgumentsAdaptor(Links())[0]);
  a.PushRecord();
  a.Move(kFramePointer, kStackPointer);
  std::array<Operand, kWordsPerPush> right_below_record{};
  right_below_record.back() = kCallersSp;
  a.PushArguments(right_below_record);
}

void LoadLinks(Emitter& a, Register callers_fp) {
  a.Move(kCallersSp, Slot{kFramePointer, -Words(1)});
  a.Move(kReturnAddress, Slot{kFramePointer, Words(1)});
  a.Move(callers_fp, Slot{kFramePointer});
}

void LeaveVariadicFrame(Emitter& a) {
  LoadLinks(a, kFramePointer);
  a.Move(kStackPointer, kCallersSp);
  a.PlaceReturnAddress();
  a.Return();
}

// Returns the offset at which its call returns.
vmp::CodeOffset EmitAdaptor(Emitter& a) {
  const Slot parameter_count = Field(kCallee, offsetof(CallTarget, parameter_count));
  EnterVariadicFrame(a);
  a.Move(kCallersSp, kStackPointer);
  a.LoadInt32(kSecond, parameter_count);
  a.PushWords({kFramePointer, Words(2)}, Emitter::Missing::kZeroPastArgumentCount);
  a.LoadInt32(kArgumentCount, parameter_count);
  a.Call(Field(kCallee, offsetof(CallTarget, entry)));
  const vmp::CodeOffset return_offset = a.here();
  LeaveVariadicFrame(a);
  return return_offset;
}

// Builds the frame of vmp::layouts::ExitFrame, and calls the native function. A sample may arrive
// at any instruction, so the ExitFrame record is complete before the one store that publishes it.
void CallNative(Emitter& a) {
  using Link = vmp::RecordLink<vmp::ExitFrame>;
  const auto in_record = [](size_t offset) {
    return Slot{kStackPointer, kHomeSpace + static_cast<int32_t>(offset)};
  };
  const Slot previous = in_record(offsetof(vmp::ExitFrame, link) + offsetof(Link, previous));
  const Slot newest_exit_frame = Field(kTarget, offsetof(vmp::Stack, exit_frames));
  const asmjit::Label returned = a.newLabel();

  EnterVariadicFrame(a);
  a.ReserveAligned(kHomeSpace + int32_t{sizeof(vmp::ExitFrame)});
  a.Move(kTarget, Field(kState, offsetof(State, stack)));
  a.Move(kResult, newest_exit_frame);
  a.Move(previous, kResult);
  a.LoadAddress(kSecond, in_record(0));
  a.Xor(kResult, kSecond);
  a.Move(in_record(offsetof(vmp::ExitFrame, link) + offsetof(Link, seal)), kResult);
  a.LoadAddress(kResult, returned);
  a.Move(in_record(offsetof(vmp::ExitFrame, return_address)), kResult);
  a.Move(in_record(offsetof(vmp::ExitFrame, stack_pointer)), kStackPointer);
  a.Move(in_record(offsetof(vmp::ExitFrame, frame_pointer)), kFramePointer);
  a.Move(newest_exit_frame, kSecond);

  // The arguments of a NativeEntry, last first.
  a.Move(kSecond, kArgumentCount);
  a.LoadAddress(kCallersSp, Slot{kFramePointer, Words(2)});
  a.Move(kArgumentCount, kCallee);
  a.Move(kCallee, kState);
  a.Call(Field(kArgumentCount, offsetof(CallTarget, native)));
  a.bind(returned);
  a.Move(kResult, kNativeResult);

  a.Move(kTarget, Field(kState, offsetof(State, stack)));
  a.Move(kSecond, previous);
  a.Move(newest_exit_frame, kSecond);
}

void EmitExit(Emitter& a) {
  CallNative(a);
  LeaveVariadicFrame(a);
}

void EmitBridge(Emitter& a, const Stubs& stubs) {
  const asmjit::Label tail_call = a.newLabel();
  CallNative(a);
  a.JumpIf(kResult, Condition::kEqual, Value::TailCall().bits(), tail_call);
  LeaveVariadicFrame(a);
  a.bind(tail_call);
  LoadLinks(a, kCallersFp);
  a.Move(kResult, Constant(stubs.pending_tail_call));
  a.Jump(kResult);
}

// Makes a tail call whose arguments are in the State rather than on the stack, so they cannot
// overlap their destination.
void EmitPendingTailCall(Emitter& a, const Stubs& stubs) {
  a.DropAdaptor(stubs.adaptor_return);
  a.Move(kFramePointer, kCallersFp);
  a.Move(kStackPointer, kCallersSp);
  a.Move(kCallee, Field(kState, offsetof(State, pending_callee)));
  a.Move(kSecond, Field(kState, offsetof(State, pending_count)));
  a.Move(kArgumentCount, kSecond);
  a.PushWords(Field(kState, offsetof(State, pending_arguments)));
  a.PlaceReturnAddress();
  a.SelectEntry();
  a.Jump(kResult);
}

// Emits the frame in which a suspended stack ends. It stores the frame's CFA through the first C
// argument, `save_sp`.
struct SwitchFrame {
  explicit SwitchFrame(Emitter& a) {
    a.PushRecord();
    a.SaveRegisters(kSavedAfterRecord);
    size = Stubs::kSavedBySwitch + a.SaveOtherState();
    a.LoadAddress(kResult, Slot{kStackPointer, size});
    a.Move(Slot{kCallee}, kResult);
    rule = a.CurrentRule();
  }

  int32_t size;
  vmp::UnwindRule rule;
};

void EmitSwitchStacks(Emitter& a) {
  const SwitchFrame frame(a);
  a.LoadAddress(kStackPointer, Slot{kArgumentCount, -frame.size});
  a.Assume(frame.rule);  // The same frame, on the other stack.
  a.RestoreOtherState();
  RestoreAllAndReturn(a);
}

// The coroutine's outermost frame has its CFA on the resumer's stack, so a walk just goes on there.
void EmitStartCoroutine(Emitter& a) {
  SwitchFrame frame(a);
  frame.rule.cfa = vmp::Cfa::LoadedFrom(kStackPointer, 0);
  a.Move(kStackPointer, kCallee);
  a.Assume(frame.rule);
  a.Move(kCallee, kCallersSp);
  a.Add(kStackPointer, -kHomeSpace);
  a.Call(kArgumentCount);
  a.Move(kResult, Slot{kStackPointer, kHomeSpace});
  a.LoadAddress(kStackPointer, Slot{kResult, -frame.size});
  a.RestoreOtherState();
  RestoreAllAndReturn(a);
}

int64_t MixIn(int64_t sum, int64_t bits) {
  constexpr int64_t kPrime = 1'000'000'007;
  return (sum * 31 + Value::FromBits(bits).integer() % kPrime + kPrime) % kPrime;
}

vmp::Result<EmittedCode> EmitChecksum() {
  CodeBuffer buffer;
  return buffer.Take({.function = {"checksum"}, .tier = vmp::Tier::kStub},
                     CompileChecksum(buffer.holder, MixIn), {{{}, Sequence::kStub}});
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
