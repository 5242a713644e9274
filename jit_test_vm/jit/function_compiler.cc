#include "jit_test_vm/jit/function_compiler.h"

#include <bit>
#include <deque>

#include "jit_test_vm/jit/frame.h"
#include "jit_test_vm/jit/jit.h"
#include "jit_test_vm/runtime/vm.h"

namespace jit_test_vm {
namespace {

using asmjit::Label;
using Step = Plan::Step;

// Turns a plan into machine code, for either tier and any CPU.
class FunctionCompiler {
 public:
  FunctionCompiler(Vm& vm, const CompileJob& job)
      : vm_(vm),
        job_(job),
        bytecode_(*job.function.bytecode),
        is_baseline_(job.tier == vmp::Tier::kBaseline),
        parameter_count_(job.loop_head ? 1 : bytecode_.parameter_count),
        plan_(MakePlan(vm, job.function, /*inline_calls=*/!is_baseline_)),
        frame_((is_baseline_ ? Frame::Baseline : Frame::Optimized)(a_, plan_, parameter_count_)) {}

  vmp::Result<EmittedCode> Run() && {
    for (size_t i = 0; i < plan_.steps.size(); ++i) labels_.push_back(a_.newLabel());
    const Step whole_function{{.at = bytecode_.at}, vmp::InlinedCallIndex::kNone};
    SetStep(whole_function);
    EmitPrologue();
    const Emitter::State in_body = a_.SaveState();
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      a_.bind(labels_[i]);
      SetStep(plan_.steps[i]);
      EmitStep(step_->instruction);
      if (step_->instruction.op == Op::kTailCall) a_.RestoreState(in_body);
    }
    for (const SlowPath& path : slow_paths_) {
      a_.bind(path.label);
      SetStep(*path.step);
      path.emit();
    }
    SetStep(whole_function);
    EmitEpilogue();
    return a_.Finish({.function = SourceOf(vm_.program(), job_.function),
                      .tier = job_.tier,
                      .inlined_calls = std::move(plan_.inlined_calls),
                      .replaces_interpreted_frame = job_.loop_head.has_value()});
  }

 private:
  // Code that is emitted after the body, but belongs to one of its steps.
  struct SlowPath {
    Label label;
    const Step* step;
    std::function<void()> emit;
  };

  void SetStep(const Step& step) {
    step_ = &step;
    a_.SetPosition(step.instruction.at, step.inlined_call);
  }

  Label AddSlowPath(std::function<void()> emit) {
    return slow_paths_.emplace_back(SlowPath{a_.newLabel(), step_, std::move(emit)}).label;
  }

  void EmitPrologue() {
    a_.Begin(Sequence::kPrologue);
    a_.Assume(vmp::layouts::AtEntry(Padded(parameter_count_)));
    frame_->EmitPrologue();
    a_.Add(Variable(job_.code.activations), 1);
    if (job_.loop_head) {
      EmitOsrEntry(*job_.loop_head);
      return;
    }
    a_.JumpIf(kStackPointer, Condition::kBelow, Field(kState, offsetof(State, stack_limit)),
              Raise(Fault::kStackOverflow));
    for (Reg i = 0; i < static_cast<Reg>(parameter_count_); ++i) {
      a_.Move(kResult, frame_->Parameter(i));
      StoreResult(i);
    }
    if (is_baseline_) EmitTierUpCheck();
  }

  // The interpreter has already checked the stack for this activation.
  void EmitOsrEntry(size_t loop_head) {
    a_.Begin(Sequence::kOsrEntry);
    a_.Move(kSecond, frame_->Parameter(0));
    for (Reg i = 0; i < static_cast<Reg>(bytecode_.register_count); ++i) {
      a_.Move(kResult, Slot{kSecond, Words(i)});
      StoreResult(i);
    }
    a_.Jump(labels_[plan_.step_of_instruction[loop_head]]);
  }

  // Optimizes the function once it is hot. This activation goes on in baseline code, and the next
  // one gets the optimized code.
  void EmitTierUpCheck() {
    const Label checked = a_.newLabel();
    const Slot heat = CountHeat();
    a_.Move(kSecond, vm_.options().heat_before_optimizing);
    a_.JumpIf(heat, Condition::kGreater, kSecond, AddSlowPath([this, checked] {
                a_.Begin(Sequence::kTierUp);
                CallHelper(vm_.jit().helpers().optimize, {Value::Of(&job_.function).bits()});
                LeaveOnError();
                a_.Jump(checked);
              }));
    a_.bind(checked);
  }

  Slot CountHeat() {
    a_.Begin(Sequence::kCountHeat);
    const Slot heat = Variable(job_.function.heat);
    a_.Add(heat, 1);
    return heat;
  }

  // The epilogue returns the value in kResult.
  void EmitEpilogue() {
    a_.bind(epilogue_);
    a_.Begin(Sequence::kEpilogue);
    a_.Add(Variable(job_.code.activations, kSecond), -1);
    frame_->EmitEpilogue();
    a_.Return(Padded(parameter_count_));
  }

  void EmitStep(const Instruction& in) {
    switch (in.op) {
      case Op::kInteger:
      case Op::kFunction:
      case Op::kMove:
      case Op::kLoadGlobal:
      case Op::kStoreGlobal:
        EmitMove(in);
        break;
      case Op::kAdd:
      case Op::kSubtract:
      case Op::kMultiply:
      case Op::kDivide:
      case Op::kRemainder:
        EmitArithmetic(in);
        break;
      case Op::kLess:
        EmitComparison(in, Condition::kLess);
        break;
      case Op::kLessOrEqual:
        EmitComparison(in, Condition::kLessOrEqual);
        break;
      case Op::kEqual:
        EmitComparison(in, Condition::kEqual);
        break;
      case Op::kNotEqual:
        EmitComparison(in, Condition::kNotEqual);
        break;
      case Op::kJump:
      case Op::kJumpIfZero:
      case Op::kLoop:
      case Op::kReturn:
        EmitBranch(in);
        break;
      case Op::kCheckCallee:
        EmitCheckCallee(in);
        break;
      case Op::kCall:
        EmitCall(in);
        break;
      case Op::kTailCall:
        job_.loop_head ? EmitOsrTailCall(in) : EmitTailCall(in);
        break;
      case Op::kTrace:
        a_.Begin(Sequence::kTrace);
        SetField(offsetof(State, trace), in.k);
        break;
    }
  }

  void EmitMove(const Instruction& in) {
    a_.Begin(Sequence::kMove);
    if (in.op == Op::kInteger) a_.Move(kResult, Value::Integer(in.k).bits());
    if (in.op == Op::kFunction) a_.Move(kResult, Value::Of(&vm_.function(in.k)).bits());
    if (in.op == Op::kLoadGlobal) a_.Move(kResult, Variable(vm_.global(in.k)));
    if (in.op == Op::kMove || in.op == Op::kStoreGlobal) Load(kResult, in.b);
    if (in.op == Op::kStoreGlobal) {
      a_.Move(Variable(vm_.global(in.k), kSecond), kResult);
    } else {
      StoreResult(in.a);
    }
  }

  void LoadOperands(const Instruction& in) {
    Load(kResult, in.b);
    Load(kSecond, in.c);
    if (in.op != Op::kEqual && in.op != Op::kNotEqual)
      a_.JumpUnlessIntegers(Raise(Fault::kNotAnInteger));
  }

  void EmitArithmetic(const Instruction& in) {
    const bool divides = in.op == Op::kDivide || in.op == Op::kRemainder;
    a_.Begin(divides ? Sequence::kDivision : Sequence::kArithmetic);
    LoadOperands(in);
    if (divides) a_.JumpIf(kSecond, Condition::kEqual, 0, Raise(Fault::kDivisionByZero));
    a_.Calculate(in.op, in.op == Op::kRemainder ? Label() : Raise(Fault::kOverflow));
    StoreResult(in.a);
  }

  void EmitComparison(const Instruction& in, Condition condition) {
    a_.Begin(Sequence::kComparison);
    LoadOperands(in);
    a_.Compare(condition);
    StoreResult(in.a);
  }

  void EmitBranch(const Instruction& in) {
    if (in.op == Op::kLoop && is_baseline_) CountHeat();
    a_.Begin(Sequence::kBranch);
    if (in.op == Op::kReturn) {
      Return(frame_->Home(in.b));
    } else if (const Label target = labels_[static_cast<size_t>(in.k)]; in.op == Op::kJumpIfZero) {
      a_.JumpIf(frame_->Home(in.b), Condition::kEqual, 0, target);
    } else {
      a_.Jump(target);
    }
  }

  void EmitCheckCallee(const Instruction& in) {
    const Function* expected = step_->expected_callee;
    a_.Begin(expected != nullptr ? Sequence::kGuardCallee : Sequence::kCheckCallee);
    LoadCallee(frame_->Home(in.b));
    if (expected == nullptr) {
      a_.JumpIfAnyBit(kCallee, Value::kTagMask, Raise(Fault::kNotAFunction));
    } else {
      a_.Move(kResult, Constant(expected));
      a_.JumpIf(kCallee, Condition::kNotEqual, kResult,
                AddSlowPath([this] { job_.loop_head ? EmitOsrDeoptimize() : EmitDeoptimize(); }));
    }
  }

  void EmitCall(const Instruction& in) {
    const bool is_indirect = in.k == Instruction::kIndirect;
    a_.Begin(is_indirect ? Sequence::kIndirectCall : Sequence::kDirectCall);
    const int32_t pushed_bytes = PushArguments(in);
    CallWithPushedArguments(PrepareCallee(in, pushed_bytes), pushed_bytes);
    LeaveOnError();
    StoreResult(in.a);
  }

  // The arguments are pushed as for any call, and then moved up over this frame.
  void EmitTailCall(const Instruction& in) {
    a_.Begin(Sequence::kTailCallArguments);
    const int32_t pushed_bytes = PushArguments(in);
    a_.Move(kTarget, PrepareCallee(in, pushed_bytes));
    EmitLoadLinks(pushed_bytes);
    a_.DropAdaptor(vm_.jit().stubs().adaptor_return);

    a_.Begin(in.k == Instruction::kIndirect ? Sequence::kIndirectShuffle
                                            : Sequence::kDirectShuffle);
    for (size_t i = in.count; i-- > 0;) {  // Highest first, since the two places may overlap.
      a_.Move(kResult, Slot{kStackPointer, Words(i)});
      a_.Move(Slot{kCallersSp, Words(i) - Padded(in.count)}, kResult);
    }
    a_.Move(kFramePointer, kCallersFp);
    a_.LoadAddress(kStackPointer, Slot{kCallersSp, -Padded(in.count)});
    a_.PlaceReturnAddress();
    a_.Jump(kTarget);
  }

  void EmitLoadLinks(int32_t pushed_bytes) {
    a_.Begin(Sequence::kLoadLinks);
    a_.Add(Variable(job_.code.activations), -1);
    frame_->EmitLoadLinks(pushed_bytes);
  }

  // A tail call from OSR code must also remove the interpreter's frame beneath it. So the code
  // returns, and hands the call to the interpreter as a pending one.
  void EmitOsrTailCall(const Instruction& in) {
    a_.Begin(Sequence::kOsrTailCall);
    SetCallSite();
    for (Reg i = 0; i < in.count; ++i) {
      Load(kResult, static_cast<Reg>(in.c + i));
      a_.Move(Field(kState, offsetof(State, pending_arguments) + i * sizeof(Value)), kResult);
    }
    PrepareCallee(in, /*pushed_bytes=*/0);
    a_.Move(Field(kState, offsetof(State, pending_callee)), kCallee);
    SetField(offsetof(State, pending_count), in.count);
    Return(Value::TailCall().bits());
  }

  // The interpreter finishes the activation on top of this frame, which then only passes on the
  // result or the tail call.
  void EmitDeoptimize() {
    a_.Begin(Sequence::kDeoptimize);
    std::vector<Operand> arguments = {Value::Of(&job_.function).bits(),
                                      Value::Integer(static_cast<int64_t>(step_->origin)).bits()};
    for (Reg i = 0; i < static_cast<Reg>(bytecode_.register_count); ++i)
      arguments.push_back(frame_->Home(i));
    CallHelper(vm_.jit().helpers().deoptimize, arguments);
    a_.JumpIf(kResult, Condition::kNotEqual, Value::TailCall().bits(), epilogue_);
    EmitLoadLinks(/*pushed_bytes=*/0);
    a_.Begin(Sequence::kPendingTailCall);
    a_.Move(kResult, Constant(vm_.jit().stubs().pending_tail_call));
    a_.Jump(kResult);
  }

  void EmitOsrDeoptimize() {
    a_.Begin(Sequence::kOsrDeoptimize);
    a_.Move(kSecond, frame_->Parameter(0));
    for (Reg i = 0; i < static_cast<Reg>(bytecode_.register_count); ++i) {
      Load(kResult, i);
      a_.Move(Slot{kSecond, Words(i)}, kResult);
    }
    SetField(offsetof(State, resume_at), static_cast<int64_t>(step_->origin));
    Return(Value::Deoptimized().bits());
  }

  Label Raise(Fault fault) {
    return AddSlowPath([this, fault] {
      a_.Begin(Sequence::kRaise);
      // A stack overflow is reported at the call that entered this function, which is still set.
      if (fault != Fault::kStackOverflow) SetCallSite();
      CallHelper(vm_.jit().helpers().raise, {Value::Integer(vmp::Raw(fault)).bits()});
      a_.Jump(epilogue_);
    });
  }

  // Returns the bytes that they take.
  int32_t PushArguments(const Instruction& call) {
    SetCallSite();
    std::vector<Operand> arguments(call.count);
    for (Reg i = 0; i < call.count; ++i) arguments[i] = frame_->Home(static_cast<Reg>(call.c + i));
    return a_.PushArguments(arguments);
  }

  // Both overloads set kCallee and kArgumentCount, and return the operand to call through.
  Operand PrepareCallee(const Instruction& call, int32_t pushed_bytes) {
    if (call.k != Instruction::kIndirect) return PrepareCallee(vm_.function(call.k), call.count);
    LoadCallee(AfterPushing(pushed_bytes, frame_->Home(call.b)));
    a_.Move(kArgumentCount, call.count);
    a_.SelectEntry();
    return kResult;
  }

  Operand PrepareCallee(const CallTarget& callee, int64_t count) {
    a_.Move(kCallee, Constant(&callee));
    a_.Move(kArgumentCount, count);
    return Field(kCallee, count == callee.parameter_count ? offsetof(CallTarget, entry)
                                                          : offsetof(CallTarget, mismatch_entry));
  }

  void LoadCallee(const Operand& tagged_function) {
    a_.Move(kCallee, tagged_function);
    a_.Add(kCallee, -Value::kFunction);
  }

  void CallHelper(const CallTarget& helper, const std::vector<Operand>& arguments) {
    const int32_t pushed_bytes = a_.PushArguments(arguments);
    CallWithPushedArguments(PrepareCallee(helper, std::ssize(arguments)), pushed_bytes);
  }

  void CallWithPushedArguments(const Operand& target, int32_t pushed_bytes) {
    a_.LoadAddress(kCallersSp, Slot{kStackPointer, pushed_bytes});
    a_.Call(target, pushed_bytes);
  }

  void LeaveOnError() { a_.JumpIf(kResult, Condition::kEqual, Value::Error().bits(), epilogue_); }

  void Return(const Operand& result) {
    a_.Move(kResult, result);
    a_.Jump(epilogue_);
  }

  void Load(Register to, Reg from) { a_.Move(to, frame_->Home(from)); }
  void StoreResult(Reg to) { a_.Move(frame_->Home(to), kResult); }

  void SetCallSite() {
    SetField(offsetof(State, call_site), std::bit_cast<int64_t>(step_->instruction.at));
  }

  void SetField(size_t offset, int64_t bits) {
    a_.Move(kResult, bits);
    a_.Move(Field(kState, offset), kResult);
  }

  // Loads the address of one of the runtime's variables into `scratch`, and returns the variable as
  // a slot.
  template <typename Word>
    requires(sizeof(Word) == vmp::kWordSize)
  Slot Variable(Word& word, Register scratch = kResult) {
    a_.Move(scratch, Constant(&word));
    return {scratch};
  }

  Vm& vm_;
  const CompileJob& job_;
  const Bytecode& bytecode_;
  const bool is_baseline_;
  const size_t parameter_count_;
  Plan plan_;
  Emitter a_;
  std::unique_ptr<Frame> frame_;
  std::vector<Label> labels_;  // By step.
  const Label epilogue_ = a_.newLabel();
  std::deque<SlowPath> slow_paths_;
  const Step* step_ = nullptr;
};

}  // namespace

vmp::Result<EmittedCode> CompileFunction(Vm& vm, const CompileJob& job) {
  return FunctionCompiler(vm, job).Run();
}

}  // namespace jit_test_vm
