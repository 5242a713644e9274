#pragma once

#include <memory>

#include "jit_test_vm/jit/emitter.h"
#include "jit_test_vm/jit/plan.h"

namespace jit_test_vm {

// How a tier lays out its frames. None of this mentions unwind rules: the emitter derives them.
class Frame {
 public:
  // A baseline frame has a frame pointer, and keeps every virtual register in a slot.
  static std::unique_ptr<Frame> Baseline(Emitter& a, const Plan& plan, size_t parameter_count);
  // An optimized frame has no frame pointer. Its most used virtual registers live in callee-saved
  // registers, of which the frame pointer register is one.
  static std::unique_ptr<Frame> Optimized(Emitter& a, const Plan& plan, size_t parameter_count);

  virtual ~Frame() = default;

  virtual void EmitPrologue() = 0;
  // Emits all of the epilogue but the return instruction.
  virtual void EmitEpilogue() = 0;
  // For a tail call, once `pushed_bytes` of arguments are on the stack. Restores the callee-saved
  // registers other than the frame pointer, and loads the links.
  virtual void EmitLoadLinks(int32_t pushed_bytes) = 0;

  // Where a virtual register or a parameter lives while no arguments are pushed. See AfterPushing.
  virtual Operand Home(Reg reg) const = 0;
  virtual Slot Parameter(size_t index) const = 0;
};

}  // namespace jit_test_vm
