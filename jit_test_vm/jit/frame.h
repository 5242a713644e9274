#pragma once

#include <memory>

#include "jit_test_vm/jit/emitter.h"
#include "jit_test_vm/jit/plan.h"

namespace jit_test_vm {

// How a tier lays out its frames. None of this mentions unwind rules: the emitter derives them.
class Frame {
 public:
  // Keeps a frame pointer, and every register in a slot.
  static std::unique_ptr<Frame> Baseline(Emitter& a, const Plan& plan, size_t parameter_count);
  // Has no frame pointer. The busiest registers live in callee-saved ones, its register among them.
  static std::unique_ptr<Frame> Optimized(Emitter& a, const Plan& plan, size_t parameter_count);

  virtual ~Frame() = default;

  virtual void EmitPrologue() = 0;
  // Up to, but not including, the return.
  virtual void EmitEpilogue() = 0;
  // For a tail call: restores the callee-saved registers but for the frame pointer, and loads the
  // links.
  virtual void EmitLoadLinks() = 0;

  // A machine register or a slot.
  virtual Operand Home(Reg reg) const = 0;
  virtual Slot Parameter(size_t index) const = 0;

  // What is on the stack for a call that is being prepared.
  int32_t pushed_bytes = 0;
};

}  // namespace jit_test_vm
