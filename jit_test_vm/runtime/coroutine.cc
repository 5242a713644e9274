#include "jit_test_vm/runtime/coroutine.h"

#include <utility>

#include "jit_test_vm/jit/jit.h"
#include "jit_test_vm/runtime/host.h"
#include "jit_test_vm/runtime/system.h"

namespace jit_test_vm {

using Phase = Coroutine::Phase;

Coroutine* CoroutineToResume(HostCall& call) {
  constexpr int kMaxNesting = 200;
  const auto fail = [&call](const char* problem) -> Coroutine* {
    call.Fail(problem);
    return nullptr;
  };
  Coroutine* coroutine = call.arguments[0].coroutine();
  if (coroutine == nullptr) return fail("needs a coroutine");
  if (coroutine->phase == Phase::kRunning) return fail("was given a coroutine that is running");
  if (coroutine->phase == Phase::kFinished) return fail("was given a coroutine that has finished");
  const Coroutine* running = call.vm.heap().running_coroutine;
  coroutine->nesting = running != nullptr ? running->nesting + 1 : 1;
  return coroutine->nesting <= kMaxNesting ? coroutine : fail("is nested too deeply");
}

namespace builtin {
namespace {

constexpr size_t kStackSize = size_t{1} << 20;

// The lowest page stays inaccessible, as a guard.
bool AllocateStack(Coroutine& coroutine) {
  if (!coroutine.memory.Reserve(Pages::PageSize() + kStackSize)) return false;
  coroutine.stack.bounds = {coroutine.memory.range().start + Pages::PageSize(), kStackSize};
  return Pages::Protect(coroutine.stack.bounds, Pages::Use::kData);
}

void RunCoroutine(Vm& vm) noexcept {
  Coroutine& coroutine = *vm.heap().running_coroutine;
  TellSystemOfStack(coroutine.stack.bounds);
  const std::array arguments = {coroutine.message};
  coroutine.message = vm.Call(coroutine.body, arguments);
  coroutine.phase = Phase::kFinished;
  vm.state().trace.store({TraceEvent::Kind::kYielding, coroutine.number});
}

// Returns once the coroutine has yielded or finished.
void SwitchTo(Vm& vm, Coroutine& coroutine) {
  State& state = vm.state();
  vmp::Stack& resumers_stack = *state.stack;
  state.SwitchTo(coroutine.stack);
  state.trace.store({TraceEvent::Kind::kResuming, coroutine.number});

  const vmp::ScopedResume resume(vm.thread(), coroutine.stack);
  if (std::exchange(coroutine.phase, Phase::kRunning) == Phase::kNew) {
    vm.jit().stubs().start_coroutine(coroutine.resumers_sp(), RunCoroutine, vm);
  } else {
    vm.jit().stubs().switch_stacks(coroutine.resumers_sp(), coroutine.suspended_sp);
  }
  state.SwitchTo(resumers_stack);
}

}  // namespace

Value NewCoroutine(HostCall& call) {
  Function* body = call.arguments[0].function();
  if (body == nullptr) return call.Fail("needs a function");
  Coroutine* coroutine = call.vm.heap().NewCoroutine(*body);
  return coroutine != nullptr ? Value::Of(coroutine) : call.Fail("ran out of memory");
}

Value Resume(HostCall& call) {
  Coroutine* coroutine = CoroutineToResume(call);
  if (coroutine == nullptr) return Value::Error();
  Coroutine*& running = call.vm.heap().running_coroutine;
  if (coroutine->phase == Phase::kNew && !AllocateStack(*coroutine))
    return call.Fail("ran out of memory");

  coroutine->message = call.arguments[1];
  Coroutine* resumer = std::exchange(running, coroutine);
  SwitchTo(call.vm, *coroutine);
  running = resumer;
  if (coroutine->phase == Phase::kFinished) coroutine->memory.Release();
  return coroutine->message;
}

Value Yield(HostCall& call) {
  Coroutine* coroutine = call.vm.heap().running_coroutine;
  if (coroutine == nullptr) return call.Fail("was called outside a coroutine");
  coroutine->message = call.arguments[0];
  coroutine->phase = Phase::kSuspended;
  call.vm.state().trace.store({TraceEvent::Kind::kYielding, coroutine->number});
  call.vm.jit().stubs().switch_stacks(&coroutine->suspended_sp, *coroutine->resumers_sp());
  return coroutine->message;
}

Value Finished(HostCall& call) {
  const Coroutine* coroutine = call.arguments[0].coroutine();
  if (coroutine == nullptr) return call.Fail("needs a coroutine");
  return Value::Integer(coroutine->phase == Phase::kFinished ? 1 : 0);
}

}  // namespace builtin
}  // namespace jit_test_vm
