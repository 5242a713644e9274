// How a walk asks for help at code that has no rule. trace/ has the one implementation. It is an
// interface so that a VM which links only the walker needs no disassembler.
#pragma once

#include <optional>

#include "codemap/internal/pending_rules.h"
#include "vm_profiler/context.h"

namespace vmp::internal {

// A frame that a walk has reached. Looking at it does not move the walk.
class FrameProbe {
 public:
  // Where a rule would lead.
  struct Trial {
    enum class Outcome : uint8_t { kCaller, kFailed, kCopyEnded };

    Outcome outcome = Outcome::kFailed;
    Address return_address;
  };

  FrameProbe(const Registers& registers, bool is_interrupted)
      : registers(registers), is_interrupted(is_interrupted) {}

  // Reads the stack as it was at the sample.
  virtual std::optional<Address> ReadStack(Address address) = 0;
  // Reads the code map's rule for any instruction.
  virtual bool ReadKnownRule(Address address, LooseRule& out) = 0;
  // It fails unless the rule leads up the stack.
  virtual Trial Try(const UnwindRule& rule) = 0;

  const Registers& registers;
  const bool is_interrupted;

 protected:
  ~FrameProbe() = default;
};

class RuleFinder {
 public:
  // Returns a rule that has been checked against the frame, or null. It is good until the next
  // call. If it is only likely to be right, its provenance is kGuessed.
  virtual const UnwindRule* FindRule(FrameProbe& frame) = 0;
  virtual bool FollowsACall(Address address) = 0;

 protected:
  ~RuleFinder() = default;
};

}  // namespace vmp::internal
