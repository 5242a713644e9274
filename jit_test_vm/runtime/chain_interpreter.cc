#include "jit_test_vm/runtime/chain_interpreter.h"

#include <utility>

#include "jit_test_vm/runtime/chain_description.h"
#include "jit_test_vm/runtime/host.h"
#include "jit_test_vm/runtime/operations.h"

namespace jit_test_vm {
namespace {

using Phase = Coroutine::Phase;

// One entry from C++. Each method that returns a Value either does so for the newest frame to take,
// or makes another frame the newest and returns kSwitched.
class ChainInterpreter {
 public:
  explicit ChainInterpreter(Vm& vm) : vm_(vm), state_(vm.state()), entry_{state_.frame} {
    MakeNewest(state_, &entry_);
  }
  ChainInterpreter(const ChainInterpreter&) = delete;
  ChainInterpreter& operator=(const ChainInterpreter&) = delete;
  ~ChainInterpreter() { MakeNewest(state_, entry_.caller); }

  Value Run(Function& callee, Arguments arguments) {
    for (Value result = Call(callee, arguments);;) {
      HeapFrame& frame = *state_.frame;
      if (&frame == &entry_) return result;
      if (frame.base_of != nullptr) {
        Leave(*frame.base_of, Phase::kFinished);
      } else if (result == Value::Error()) {
        Pop();
      } else {
        if (result != kSwitched) frame.registers()[frame.next[-1].a] = result;
        result = Continue(frame);
      }
    }
  }

 private:
  static constexpr Value kSwitched = Value::TailCall();

  // Executes the newest frame's instructions, up to a call or a return.
  Value Continue(HeapFrame& frame) {
    Value* const r = frame.registers();
    const Instruction* const code = frame.function->bytecode->instructions.data();
    for (;;) {
      const Instruction& in = *frame.next++;
      switch (in.op) {
        case Op::kJumpIfZero:
          if (r[in.b] == Value()) frame.next = code + in.k;
          break;
        case Op::kJump:
        case Op::kLoop:
          frame.next = code + in.k;
          break;
        case Op::kCheckCallee:
          if (r[in.b].function() == nullptr) return vm_.Fail(in.at, Fault::kNotAFunction);
          break;
        case Op::kCall:
          state_.call_site = in.at;
          return Call(CalleeOf(vm_, in, r), {r + in.c, in.count});
        case Op::kTailCall:
          state_.call_site = in.at;
          state_.MakeTailCall(CalleeOf(vm_, in, r), {r + in.c, in.count});
          Pop();
          return MakePendingCall();
        case Op::kReturn:
          Pop();
          return r[in.b];
        default:
          if (const auto fault = Compute(vm_, in, r)) return vm_.Fail(in.at, *fault);
      }
    }
  }

  Value MakePendingCall() {
    const auto pending = std::span(state_.pending_arguments).first(state_.pending_count);
    if (state_.pending_callee->host == nullptr) return Push(*state_.pending_callee, pending);
    // A host function may call the script, whose own tail calls would overwrite the arguments.
    const std::array copy = state_.pending_arguments;
    return Call(*state_.pending_callee, std::span(copy).first(pending.size()));
  }

  Value Call(Function& callee, Arguments arguments) {
    if (callee.host == nullptr) return Push(callee, arguments);
    HostCall call(vm_, *callee.host, arguments);
    if (std::ssize(arguments) == callee.host->parameter_count) {
      if (callee.host->run == builtin::Resume) return Resume(call);
      if (callee.host->run == builtin::Yield) return Yield(call);
    }
    return CallHost(state_, callee, arguments.data(), arguments.size());
  }

  Value Push(Function& callee, Arguments arguments) {
    const Bytecode& bytecode = *callee.bytecode;
    if (callee.free_frames == nullptr) callee.free_frames = vm_.heap().NewFrame(callee);
    if (callee.free_frames == nullptr) return vm_.Fail(state_.call_site, Fault::kStackOverflow);
    HeapFrame& frame = *std::exchange(callee.free_frames, callee.free_frames->caller);
    frame.caller = state_.frame;
    frame.next = bytecode.instructions.data();
    const size_t given = std::min(arguments.size(), bytecode.parameter_count);
    std::fill(std::copy_n(arguments.begin(), given, frame.registers()),
              frame.registers() + bytecode.register_count, Value());
    MakeNewest(state_, &frame);
    return kSwitched;
  }

  void Pop() {
    HeapFrame& frame = *state_.frame;
    MakeNewest(state_, frame.caller);
    frame.caller = std::exchange(frame.function->free_frames, &frame);
  }

  // However deep the coroutine is, this only links its base frame to the resumer's newest.
  Value Resume(HostCall& call) {
    Coroutine* coroutine = CoroutineToResume(call);
    if (coroutine == nullptr) return Value::Error();
    coroutine->base.caller = state_.frame;
    coroutine->entry = &entry_;
    coroutine->resumer = std::exchange(vm_.heap().running_coroutine, coroutine);
    const bool is_new = std::exchange(coroutine->phase, Phase::kRunning) == Phase::kNew;
    state_.trace.store({TraceEvent::Kind::kResuming, coroutine->number});
    MakeNewest(state_, is_new ? &coroutine->base : coroutine->suspended_frame);
    return is_new ? Call(coroutine->body, call.arguments.subspan(1)) : call.arguments[1];
  }

  Value Yield(HostCall& call) {
    Coroutine* coroutine = vm_.heap().running_coroutine;
    if (coroutine == nullptr) return call.Fail("was called outside a coroutine");
    if (coroutine->entry != &entry_)
      return call.Fail(
          "cannot suspend a host function's call, with no machine stack to keep it on");
    coroutine->suspended_frame = state_.frame;
    Leave(*coroutine, Phase::kSuspended);
    return call.arguments[0];
  }

  void Leave(Coroutine& coroutine, Phase phase) {
    coroutine.phase = phase;
    vm_.heap().running_coroutine = coroutine.resumer;
    state_.trace.store({TraceEvent::Kind::kYielding, coroutine.number});
    MakeNewest(state_, coroutine.base.caller);
    coroutine.base.caller = nullptr;
  }

  Vm& vm_;
  State& state_;
  HeapFrame entry_;
};

}  // namespace

Value InterpretInChain(Vm& vm, Function& callee, Arguments arguments) {
  return ChainInterpreter(vm).Run(callee, arguments);
}

}  // namespace jit_test_vm
