#include "jit_test_vm/jit/function_compiler.h"

#include <bit>
#include <deque>

#include "jit_test_vm/jit/frame.h"
#include "jit_test_vm/jit/jit.h"
#include "jit_test_vm/runtime/vm.h"

namespace jit_test_vm {
namespace {

using namespace x86::regs;
using asmjit::Label;
using Step = Plan::Step;

// Turns a plan into machine code, for either tier. rax, rcx and rdx are scratch.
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

  Label Later(std::function<void()> emit) {
    return slow_paths_.emplace_back(SlowPath{a_.newLabel(), step_, std::move(emit)}).label;
  }

  void EmitPrologue() {
    a_.Begin(Sequence::kPrologue);
    a_.Assume(vmp::layouts::AtEntry(Words(parameter_count_)));
    frame_->EmitPrologue();
    a_.add(Variable(job_.code.activations), 1);
    if (job_.loop_head) {
      EmitOsrEntry(*job_.loop_head);
      return;
    }
    a_.cmp(rsp, Field(kState, offsetof(State, stack_limit)));
    a_.jb(Raise(Fault::kStackOverflow));
    for (Reg i = 0; i < static_cast<Reg>(parameter_count_); ++i) {
      a_.mov(rax, frame_->Parameter(i));
      Store(i, rax);
    }
    if (is_baseline_) EmitTierUpCheck();
  }

  // The interpreter has already checked the stack for this activation.
  void EmitOsrEntry(size_t loop_head) {
    a_.Begin(Sequence::kOsrEntry);
    a_.mov(rcx, frame_->Parameter(0));
    for (Reg i = 0; i < static_cast<Reg>(bytecode_.register_count); ++i) {
      a_.mov(rax, x86::qword_ptr(rcx, Words(i)));
      Store(i, rax);
    }
    a_.jmp(labels_[plan_.step_of_instruction[loop_head]]);
  }

  // This activation goes on in baseline code, and the next one gets the optimized code.
  void EmitTierUpCheck() {
    const Label checked = a_.newLabel();
    const x86::Mem heat = CountHeat();
    a_.mov(rcx, vm_.options().heat_before_optimizing);
    a_.cmp(heat, rcx);
    a_.jg(Later([this, checked] {
      a_.Begin(Sequence::kTierUp);
      Push(Value::Of(&job_.function));
      CallDirectly(vm_.jit().helpers().optimize);
      LeaveOnError();
      a_.jmp(checked);
    }));
    a_.bind(checked);
  }

  x86::Mem CountHeat() {
    a_.Begin(Sequence::kCountHeat);
    const x86::Mem heat = Variable(job_.function.heat);
    a_.add(heat, 1);
    return heat;
  }

  // Returns rax.
  void EmitEpilogue() {
    a_.bind(epilogue_);
    a_.Begin(Sequence::kEpilogue);
    a_.sub(Variable(job_.code.activations, rcx), 1);
    frame_->EmitEpilogue();
    a_.ret(Words(parameter_count_));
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
        EmitArithmetic(in);
        break;
      case Op::kDivide:
      case Op::kRemainder:
        EmitDivision(in);
        break;
      case Op::kLess:
        EmitComparison(in, x86::CondCode::kL);
        break;
      case Op::kLessOrEqual:
        EmitComparison(in, x86::CondCode::kLE);
        break;
      case Op::kEqual:
        EmitComparison(in, x86::CondCode::kE);
        break;
      case Op::kNotEqual:
        EmitComparison(in, x86::CondCode::kNE);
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
    if (in.op == Op::kInteger) a_.mov(rax, Value::Integer(in.k).bits());
    if (in.op == Op::kFunction) a_.mov(rax, Value::Of(&vm_.function(in.k)).bits());
    if (in.op == Op::kLoadGlobal) a_.mov(rax, Variable(vm_.global(in.k)));
    if (in.op == Op::kMove || in.op == Op::kStoreGlobal) Load(rax, in.b);
    if (in.op == Op::kStoreGlobal) {
      a_.mov(Variable(vm_.global(in.k), rcx), rax);
    } else {
      Store(in.a, rax);
    }
  }

  // Into rax and rcx.
  void LoadOperands(const Instruction& in) {
    Load(rax, in.b);
    Load(rcx, in.c);
    if (in.op == Op::kEqual || in.op == Op::kNotEqual) return;
    a_.mov(edx, eax);
    a_.or_(edx, ecx);
    a_.test(dl, 1);
    a_.jnz(Raise(Fault::kNotAnInteger));
  }

  void EmitArithmetic(const Instruction& in) {
    a_.Begin(Sequence::kArithmetic);
    LoadOperands(in);
    if (in.op == Op::kAdd) a_.add(rax, rcx);
    if (in.op == Op::kSubtract) a_.sub(rax, rcx);
    if (in.op == Op::kMultiply) {
      a_.sar(rax, 1);
      a_.imul(rax, rcx);
    }
    a_.jo(Raise(Fault::kOverflow));
    Store(in.a, rax);
  }

  // A tagged divisor is even, so idiv itself cannot overflow.
  void EmitDivision(const Instruction& in) {
    a_.Begin(Sequence::kDivision);
    LoadOperands(in);
    a_.test(rcx, rcx);
    a_.jz(Raise(Fault::kDivisionByZero));
    a_.cqo();
    a_.idiv(rcx);
    if (in.op == Op::kDivide) {
      a_.add(rax, rax);
      a_.jo(Raise(Fault::kOverflow));
    }
    Store(in.a, in.op == Op::kDivide ? rax : rdx);
  }

  void EmitComparison(const Instruction& in, x86::CondCode condition) {
    a_.Begin(Sequence::kComparison);
    LoadOperands(in);
    a_.cmp(rax, rcx);
    a_.set(condition, al);
    a_.movzx(eax, al);
    a_.add(eax, eax);
    Store(in.a, rax);
  }

  void EmitBranch(const Instruction& in) {
    if (in.op == Op::kLoop && is_baseline_) CountHeat();
    a_.Begin(Sequence::kBranch);
    if (in.op == Op::kReturn) {
      Load(rax, in.b);
      a_.jmp(epilogue_);
    } else if (const Label target = labels_[static_cast<size_t>(in.k)]; in.op == Op::kJumpIfZero) {
      a_.emit(x86::Inst::kIdCmp, frame_->Home(in.b), 0);
      a_.je(target);
    } else {
      a_.jmp(target);
    }
  }

  void EmitCheckCallee(const Instruction& in) {
    Function* expected = step_->expected_callee;
    a_.Begin(expected != nullptr ? Sequence::kGuardCallee : Sequence::kCheckCallee);
    LoadCallee(in.b);
    if (expected == nullptr) {
      a_.test(kCallee.r8(), Value::kTagMask);
      a_.jnz(Raise(Fault::kNotAFunction));
    } else {
      a_.mov(rax, expected);
      a_.cmp(kCallee, rax);
      a_.jne(Later([this] { job_.loop_head ? EmitOsrDeoptimize() : EmitDeoptimize(); }));
    }
  }

  void EmitCall(const Instruction& in) {
    const bool is_indirect = in.k == Instruction::kIndirect;
    a_.Begin(is_indirect ? Sequence::kIndirectCall : Sequence::kDirectCall);
    PushArguments(in);
    CallWithPushedArguments(PrepareCallee(in));
    LeaveOnError();
    Store(in.a, rax);
  }

  // The arguments are pushed as for any call, and then moved up over this frame.
  void EmitTailCall(const Instruction& in) {
    a_.Begin(Sequence::kTailCallArguments);
    PushArguments(in);
    a_.emit(x86::Inst::kIdMov, r8, PrepareCallee(in));
    EmitLoadLinks();
    a_.DropAdaptor(vm_.jit().stubs().adaptor_return);

    a_.Begin(in.k == Instruction::kIndirect ? Sequence::kIndirectShuffle
                                            : Sequence::kDirectShuffle);
    for (size_t i = in.count; i-- > 0;) {  // Highest first, since the two places may overlap.
      a_.mov(rax, x86::qword_ptr(rsp, Words(i)));
      a_.mov(x86::qword_ptr(kCallersSp, Words(i) - Words(in.count)), rax);
    }
    a_.mov(rbp, kCallersFp);
    a_.lea(rsp, x86::ptr(kCallersSp, -Words(in.count)));
    a_.push(kReturnAddress);
    a_.jmp(r8);
  }

  void EmitLoadLinks() {
    a_.Begin(Sequence::kLoadLinks);
    a_.sub(Variable(job_.code.activations), 1);
    frame_->EmitLoadLinks();
    frame_->pushed_words = 0;
  }

  // The interpreter's frame lies beneath this one and has to go too, so it is handed the call.
  void EmitOsrTailCall(const Instruction& in) {
    a_.Begin(Sequence::kOsrTailCall);
    SetCallSite();
    for (Reg i = 0; i < in.count; ++i) {
      Load(rax, static_cast<Reg>(in.c + i));
      a_.mov(Field(kState, offsetof(State, pending_arguments) + i * sizeof(Value)), rax);
    }
    PrepareCallee(in);
    a_.mov(Field(kState, offsetof(State, pending_callee)), kCallee);
    SetField(offsetof(State, pending_count), in.count);
    Return(Value::TailCall());
  }

  // The interpreter finishes the activation on top of this frame, which then only passes on the
  // result or the tail call.
  void EmitDeoptimize() {
    a_.Begin(Sequence::kDeoptimize);
    for (size_t i = bytecode_.register_count; i-- > 0;) Push(static_cast<Reg>(i));
    Push(Value::Integer(static_cast<int64_t>(step_->origin)));
    Push(Value::Of(&job_.function));
    CallDirectly(vm_.jit().helpers().deoptimize);
    a_.cmp(rax, Value::TailCall().bits());
    a_.jne(epilogue_);
    EmitLoadLinks();
    a_.Begin(Sequence::kPendingTailCall);
    a_.mov(rax, vm_.jit().stubs().pending_tail_call.value());
    a_.jmp(rax);
  }

  void EmitOsrDeoptimize() {
    a_.Begin(Sequence::kOsrDeoptimize);
    a_.mov(rcx, frame_->Parameter(0));
    for (Reg i = 0; i < static_cast<Reg>(bytecode_.register_count); ++i) {
      Load(rax, i);
      a_.mov(x86::qword_ptr(rcx, Words(i)), rax);
    }
    SetField(offsetof(State, resume_at), static_cast<int64_t>(step_->origin));
    Return(Value::Deoptimized());
  }

  Label Raise(Fault fault) {
    return Later([this, fault] {
      a_.Begin(Sequence::kRaise);
      if (fault != Fault::kStackOverflow) SetCallSite();  // That is the fault of the last call.
      Push(Value::Integer(vmp::Raw(fault)));
      CallDirectly(vm_.jit().helpers().raise);
      a_.jmp(epilogue_);
    });
  }

  void PushArguments(const Instruction& call) {
    SetCallSite();
    for (size_t i = call.count; i-- > 0;) Push(static_cast<Reg>(call.c + i));
  }

  // Both set kCallee and kArgumentCount, and return the operand to call through.
  asmjit::Operand PrepareCallee(const Instruction& call) {
    if (call.k != Instruction::kIndirect) return PrepareCallee(vm_.function(call.k), call.count);
    LoadCallee(call.b);
    a_.mov(kArgumentCount, call.count);
    a_.SelectEntry();
    return rax;
  }

  asmjit::Operand PrepareCallee(const CallTarget& callee, size_t count) {
    a_.mov(kCallee, &callee);
    a_.mov(kArgumentCount, count);
    const bool counts_match = std::cmp_equal(count, callee.parameter_count);
    return Field(kCallee,
                 counts_match ? offsetof(CallTarget, entry) : offsetof(CallTarget, mismatch_entry));
  }

  void LoadCallee(Reg reg) {
    Load(kCallee, reg);
    a_.sub(kCallee, Value::kFunction);
  }

  void CallDirectly(const CallTarget& callee) {
    CallWithPushedArguments(PrepareCallee(callee, frame_->pushed_words));
  }

  void CallWithPushedArguments(const asmjit::Operand& target) {
    const int32_t bytes = Words(std::exchange(frame_->pushed_words, 0));
    a_.lea(kCallersSp, x86::ptr(rsp, bytes));
    a_.CallPopping(target, bytes);
  }

  void LeaveOnError() {
    a_.cmp(rax, Value::Error().bits());
    a_.je(epilogue_);
  }

  void Return(Value value) {
    a_.mov(rax, value.bits());
    a_.jmp(epilogue_);
  }

  void Load(const x86::Gp& to, Reg from) { a_.emit(x86::Inst::kIdMov, to, frame_->Home(from)); }
  void Store(Reg to, const x86::Gp& from) { a_.emit(x86::Inst::kIdMov, frame_->Home(to), from); }

  void Push(Reg reg) {
    a_.emit(x86::Inst::kIdPush, frame_->Home(reg));
    ++frame_->pushed_words;
  }

  void Push(Value value) {
    a_.mov(rax, value.bits());
    a_.push(rax);
    ++frame_->pushed_words;
  }

  void SetCallSite() {
    SetField(offsetof(State, call_site), std::bit_cast<int64_t>(step_->instruction.at));
  }

  void SetField(size_t offset, int64_t bits) {
    a_.mov(rax, bits);
    a_.mov(Field(kState, offset), rax);
  }

  // One of the runtime's words, reached through `scratch`.
  template <typename Word>
    requires(sizeof(Word) == vmp::kWordSize)
  x86::Mem Variable(Word& word, const x86::Gp& scratch = rax) {
    a_.mov(scratch, &word);
    return x86::qword_ptr(scratch);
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
