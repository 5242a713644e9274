#include "jit_test_vm/jit/jit.h"

#include <utility>

#include "jit_test_vm/jit/function_compiler.h"
#include "jit_test_vm/runtime/interpreter.h"
#include "jit_test_vm/runtime/vm.h"
#include "vm_profiler/profiler.h"

namespace jit_test_vm {
namespace {

Value RaiseHelper(State& state, Function&, const Value* arguments, size_t) noexcept {
  return state.vm->Fail(state.call_site, static_cast<Fault>(arguments[0].integer()));
}

Value OptimizeHelper(State& state, Function&, const Value* arguments, size_t) noexcept {
  return state.vm->jit().Compile(*arguments[0].function(), vmp::Tier::kOptimized) ? Value()
                                                                                  : Value::Error();
}

Value DeoptimizeHelper(State& state, Function&, const Value* arguments, size_t count) noexcept {
  return state.vm->jit().Deoptimize(*arguments[0].function(),
                                    static_cast<size_t>(arguments[1].integer()),
                                    {arguments + 2, count - 2});
}

void Discard(Code& code) {
  code.discarded = true;
  code.entry = nullptr;
}

}  // namespace

Jit::Jit(Vm& vm) : vm_(vm), space_(vm.options()) {}

vmp::Result<std::unique_ptr<Jit>> Jit::Create(Vm& vm) {
  std::unique_ptr<Jit> jit(new Jit(vm));
  const vmp::Result<Stubs> stubs = InstallStubs(jit->space_);
  if (!stubs.ok()) return stubs.error();
  jit->stubs_ = stubs.value();
  const auto helper = [exit = stubs->exit](NativeEntry native) {
    return Function{{exit, exit, native}};
  };
  jit->helpers_ = {helper(RaiseHelper), helper(OptimizeHelper), helper(DeoptimizeHelper)};
  return jit;
}

bool Jit::Compile(Function& function, vmp::Tier tier) {
  Code* code = Build(function, tier, std::nullopt);
  if (code != nullptr) SetCode(function, code);
  return code != nullptr;
}

Value Jit::RunLoop(Function& function, size_t loop_head, Value* registers) {
  Code*& code = function.loop_code[loop_head];
  if (code == nullptr) code = Build(function, vmp::Tier::kOptimized, loop_head);
  if (code == nullptr) return Value::Error();

  ++loops_entered_;
  const Value address = Value::FromBits(reinterpret_cast<int64_t>(registers));
  const Value result = stubs_.entry(vm_.state(), function, &address, 1, code->range.start);
  if (result == Value::Deoptimized()) {
    NoteDeoptimization(function);
    // The code may have been discarded already, while it ran.
    if (code != nullptr) Discard(*std::exchange(code, nullptr));
  }
  return result;
}

// The interpreter sees the unexpected callee, so the next optimized code will not speculate there.
Value Jit::Deoptimize(Function& function, size_t instruction, Arguments registers) {
  NoteDeoptimization(function);
  SetCode(function, nullptr);
  return Interpret(vm_, function, registers, &function.bytecode->instructions[instruction]);
}

void Jit::NoteDeoptimization(const Function& function) {
  ++deoptimizations_;
  vmp::AddMarker({.name = "Deoptimize", .detail = function.name, .with_stack = true});
}

void Jit::DiscardAllCode() {
  for (int64_t number = 0; number < std::ssize(vm_.program().functions); ++number) {
    Function& function = vm_.function(number);
    SetCode(function, nullptr);
    for (auto& [loop_head, code] : function.loop_code) {
      if (code != nullptr) Discard(*std::exchange(code, nullptr));
    }
  }
}

Code* Jit::Build(Function& function, vmp::Tier tier, std::optional<size_t> loop_head) {
  Code* installed = nullptr;
  vm_.options().observer->RunCompiler([&] {
    const std::string detail =
        std::string(function.name) + " (" + std::string(loop_head ? "OSR" : ToString(tier)) + ')';
    const vmp::ScopedMarker marker("Compile", detail);
    space_.Compact();
    auto code = std::make_unique<Code>();
    vmp::Result<EmittedCode> emitted = CompileFunction(vm_, {function, tier, loop_head, *code});
    const vmp::Result<Code*> result =
        emitted.ok() ? space_.Install(std::move(code), std::move(emitted).value())
                     : emitted.error();
    if (result.ok()) {
      installed = result.value();
      vmp::SetCounter("Generated code", static_cast<int64_t>(space_.used_bytes()),
                      vmp::CounterUnit::kBytes);
    } else {
      vm_.Fail(function.bytecode->at, "cannot compile this function: " + result.error().message);
    }
  });
  return installed;
}

// If `code` is null, the function goes back to the interpreter.
void Jit::SetCode(Function& function, Code* code) const {
  if (function.code != nullptr) Discard(*function.code);
  function.code = code;
  function.entry = code != nullptr ? code->range.start : stubs_.bridge;
  function.heat = 0;
  if (code != nullptr) code->entry = &function.entry;
}

}  // namespace jit_test_vm
