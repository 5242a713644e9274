#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "jit_test_vm/runtime/heap.h"
#include "jit_test_vm/runtime/options.h"
#include "jit_test_vm/runtime/state.h"

namespace jit_test_vm {

class Jit;

// One script and its state. One thread uses it at a time, but not always the same one.
class Vm {
 public:
  static vmp::Result<std::unique_ptr<Vm>> Load(const std::string& file, std::string_view source,
                                               VmOptions options = {});
  Vm(const Vm&) = delete;
  Vm& operator=(const Vm&) = delete;
  ~Vm();

  // Runs the top level of the script.
  vmp::Status Run();
  // Runs one of its functions.
  vmp::Result<Value> Run(std::string_view name, Arguments arguments = {});

  // The rest is for the VM's own parts, and for host functions.

  // Calls a function of any tier. The result may be Value::Error.
  Value Call(Function& callee, Arguments arguments) {
    const Value result = CallOnce(callee, arguments);
    return result == Value::TailCall() ? FinishTailCalls() : result;
  }
  // Both overloads record an error, and return Value::Error.
  Value Fail(SourcePosition at, const std::string& message);
  Value Fail(SourcePosition at, Fault fault);

  const VmOptions& options() const { return options_; }
  const Program& program() const { return program_; }
  State& state() { return state_; }
  vmp::ThreadStacks& thread() { return *thread_; }
  Function& function(int64_t number) { return functions_[static_cast<size_t>(number)]; }
  Value& global(int64_t number) { return globals_[static_cast<size_t>(number)]; }
  Heap& heap() { return heap_; }
  Jit& jit() { return *jit_; }

 private:
  Vm(Program program, VmOptions options);
  vmp::Status Link();
  vmp::Status RegisterBytecode(Function& function);
  vmp::Result<Value> Enter(Function& function, Arguments arguments);
  Value CallOnce(Function& callee, Arguments arguments);
  Value FinishTailCalls();

  Program program_;
  VmOptions options_;
  State state_{this};
  vmp::ThreadStacks* thread_ = nullptr;
  std::deque<Function> functions_;
  std::vector<Value> globals_;
  Heap heap_{state_, globals_};
  std::unique_ptr<Jit> jit_;
  std::optional<vmp::Error> error_;
};

}  // namespace jit_test_vm
