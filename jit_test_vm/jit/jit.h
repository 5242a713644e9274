#pragma once

#include <memory>
#include <optional>

#include "jit_test_vm/jit/code_space.h"
#include "jit_test_vm/jit/stubs.h"

namespace jit_test_vm {

// Moves functions between tiers.
class Jit {
 public:
  // The runtime, as generated code sees it: functions that it calls through the exit stub.
  struct Helpers {
    Function raise;       // (fault)
    Function optimize;    // (function)
    Function deoptimize;  // (function, instruction, registers...)
  };
  struct Counts {
    size_t loops_entered = 0;
    size_t deoptimizations = 0;
    CodeSpace::Counts code;
  };

  static vmp::Result<std::unique_ptr<Jit>> Create(Vm& vm);

  // Returns false if it fails, and then the VM holds the error.
  bool Compile(Function& function, vmp::Tier tier);
  // On-stack replacement: finishes an interpreted activation in optimized code, or gives it back
  // with Value::Deoptimized.
  Value RunLoop(Function& function, size_t loop_head, Value* registers);
  // Finishes an optimized activation in the interpreter.
  Value Deoptimize(Function& function, size_t instruction, Arguments registers);
  // Sends every function back to the interpreter. Code that is running is freed later.
  void DiscardAllCode();

  const Stubs& stubs() const { return stubs_; }
  const Helpers& helpers() const { return helpers_; }
  Counts counts() const { return {loops_entered_, deoptimizations_, space_.counts()}; }

 private:
  explicit Jit(Vm& vm);
  Code* Build(Function& function, vmp::Tier tier, std::optional<size_t> loop_head);
  void NoteDeoptimization(const Function& function);
  void SetCode(Function& function, Code* code) const;

  Vm& vm_;
  CodeSpace space_;
  Stubs stubs_;
  Helpers helpers_;
  size_t loops_entered_ = 0;
  size_t deoptimizations_ = 0;
};

}  // namespace jit_test_vm
