#include "jit_test_vm/runtime/vm.h"

#include "jit_test_vm/jit/jit.h"
#include "jit_test_vm/runtime/chain_description.h"
#include "jit_test_vm/runtime/chain_interpreter.h"
#include "jit_test_vm/runtime/host.h"
#include "jit_test_vm/runtime/interpreter.h"
#include "vm_profiler/profiler.h"

namespace jit_test_vm {
namespace {

// The native entry of a script function that has no code yet.
Value CallUncompiled(State& state, Function& callee, const Value* arguments,
                     size_t count) noexcept {
  Vm& vm = *state.vm;
  const VmOptions& options = vm.options();
  const bool is_hot =
      options.tiers == Tiers::kAuto && ++callee.heat > options.calls_before_baseline;
  if (!is_hot && options.tiers != Tiers::kJit) return Interpret(vm, callee, {arguments, count});
  if (!vm.jit().Compile(callee, vmp::Tier::kBaseline)) return Value::Error();
  return state.MakeTailCall(callee, {arguments, count});
}

const char* MessageFor(Fault fault) {
  switch (fault) {
    case Fault::kNotAnInteger:
      return "this operator needs integers";
    case Fault::kOverflow:
      return "integer overflow";
    case Fault::kDivisionByZero:
      return "division by zero";
    case Fault::kNotAFunction:
      return "this value is not a function";
    case Fault::kStackOverflow:
      return "stack overflow";
  }
  return "unknown fault";
}

}  // namespace

vmp::Result<std::unique_ptr<Vm>> Vm::Load(const std::string& file, std::string_view source,
                                          VmOptions options) {
  static CodeObserver nobody;
  if (options.observer == nullptr) options.observer = &nobody;
  for (const HostFunction& builtin : Builtins()) options.host_functions.push_back(builtin);
  std::vector<std::string_view> host_names;
  host_names.reserve(options.host_functions.size());
  for (const HostFunction& host : options.host_functions) host_names.push_back(host.name);

  vmp::Result<Program> program = CompileProgram(file, source, host_names, options.traced);
  if (!program.ok()) return program.error();
  vmp::SetScriptSource(file, source);
  std::unique_ptr<Vm> vm(new Vm(std::move(program).value(), std::move(options)));
  if (const vmp::Status linked = vm->Link(); !linked.ok()) return linked.error();
  return vm;
}

Vm::Vm(Program program, VmOptions options)
    : program_(std::move(program)), options_(std::move(options)), globals_(program_.global_count) {}

Vm::~Vm() {
  for (const Function& function : functions_) {
    if (function.bytecode_region == vmp::RegionId::kNone) continue;
    vmp::ProcessCodeMap().Remove(function.bytecode_region).OrAbort();
  }
}

vmp::Status Vm::Link() {
  vmp::Result<std::unique_ptr<Jit>> jit = Jit::Create(*this);
  if (!jit.ok()) return jit.error();
  jit_ = std::move(jit).value();
  const Stubs& stubs = jit_->stubs();

  for (const Bytecode& bytecode : program_.functions) {
    Function& function =
        functions_.emplace_back(Function{{stubs.bridge, stubs.adaptor, CallUncompiled,
                                          static_cast<int32_t>(bytecode.parameter_count)},
                                         bytecode.name});
    function.bytecode = &bytecode;
    function.feedback.resize(bytecode.instructions.size());
    function.source = {bytecode.instructions.data(), bytecode.name.c_str(), program_.file.c_str(),
                       bytecode.at.line};
    if (options_.tiers == Tiers::kChain) continue;
    if (vmp::Status registered = RegisterBytecode(function); !registered.ok()) return registered;
  }
  for (const HostFunction& host : options_.host_functions) {
    functions_.push_back({{stubs.exit, stubs.exit, CallHost}, host.name, &host});
  }
  return options_.tiers == Tiers::kChain ? DescribeFrameChain() : vmp::Status();
}

// An interpreted frame holds only the address of a bytecode instruction. Registering the bytecode
// lets the profiler turn that into a function and a line.
vmp::Status Vm::RegisterBytecode(Function& function) {
  const std::span instructions = function.bytecode->instructions;
  vmp::Region region{.range = {vmp::Address::Of(instructions.data()), instructions.size_bytes()},
                     .function = SourceOf(program_, function),
                     .tier = vmp::Tier::kInterpreted};
  for (size_t i = 0; i < instructions.size(); ++i) {
    region.positions.push_back(
        {static_cast<vmp::CodeOffset>(i * sizeof(Instruction)), instructions[i].at});
  }
  const vmp::Result<vmp::RegionId> id = vmp::ProcessCodeMap().Add(std::move(region));
  if (!id.ok()) return id.error();
  function.bytecode_region = id.value();
  options_.observer->OnRegistered(id.value(), instructions.size_bytes());
  return {};
}

vmp::Status Vm::Run() {
  const vmp::Result<Value> result = Enter(functions_[0], {});
  return result.ok() ? vmp::Status() : result.error();
}

vmp::Result<Value> Vm::Run(std::string_view name, Arguments arguments) {
  const auto function = std::ranges::find(functions_, name, &Function::name);
  if (function == functions_.end()) return vmp::InvalidArgument(Quoted(name) + " is not defined");
  if (arguments.size() > kMaxArguments) return vmp::InvalidArgument("there are too many arguments");
  return Enter(*function, arguments);
}

vmp::Result<Value> Vm::Enter(Function& function, Arguments arguments) {
  // The VM may have run on another thread last time.
  thread_ = &vmp::ThisThreadStacks();
  state_.SwitchTo(thread_->current());
  const vmp::ScopedLabel isolate(*state_.stack, "isolate", options_.isolate);
  std::optional<ScopedRunningVm> running;
  if (options_.tiers == Tiers::kChain) running.emplace(state_);
  state_.call_site = {1, 1};
  const Value result = Call(function, arguments);
  if (!error_) return result;
  vmp::Error error = std::move(*error_);
  error_.reset();
  return error;
}

Value Vm::CallOnce(Function& callee, Arguments arguments) {
  if (options_.tiers == Tiers::kChain) return InterpretInChain(*this, callee, arguments);
  if (callee.code != nullptr) {
    const bool counts_match = std::ssize(arguments) == callee.parameter_count;
    return jit_->stubs().entry(state_, callee, arguments.data(), arguments.size(),
                               counts_match ? callee.entry : callee.mismatch_entry);
  }
  if (callee.host == nullptr)
    return CallUncompiled(state_, callee, arguments.data(), arguments.size());
  // A host function may run code that cannot be unwound. The exit frame lets a walk go on from
  // here.
  const vmp::ScopedExitFrame exit_frame(*state_.stack);
  return CallHost(state_, callee, arguments.data(), arguments.size());
}

Value Vm::FinishTailCalls() {
  Value result = Value::TailCall();
  while (result == Value::TailCall()) {
    // The arguments are copied, because a tail call by the callee would overwrite them while it
    // still needs them.
    const std::array arguments = state_.pending_arguments;
    result = CallOnce(*state_.pending_callee, std::span(arguments).first(state_.pending_count));
  }
  return result;
}

Value Vm::Fail(SourcePosition at, const std::string& message) {
  error_ = ScriptError(program_.file, at, message);
  state_.trace.store({TraceEvent::Kind::kFailing});
  return Value::Error();
}

Value Vm::Fail(SourcePosition at, Fault fault) { return Fail(at, MessageFor(fault)); }

}  // namespace jit_test_vm
