#pragma once

#include "vm_profiler/verify/burst_trace.h"
#include "vm_profiler/verify/shadow_stack.h"

namespace vmp::internal {

// Traces one burst of the calling thread's steps. It runs in signal handlers, takes no lock, and
// does not call malloc.
class Burst {
 public:
  Burst(const CodeMap& code, const ThreadStacks& stacks, const BurstOptions& options,
        std::pmr::memory_resource* memory)
      : code_(code),
        stacks_(stacks),
        options_(options),
        trace_(memory),
        shadow_(memory, stacks.current().bounds),
        calls_(memory),
        addresses_(memory),
        locations_(memory),
        frames_(kDefaultMaxDepth, memory) {}

  // Returns whether the instruction that is about to run may be stepped.
  bool OnStep(const Context& context);
  const BurstTrace& trace() const { return trace_; }

 private:
  bool FollowLastInstruction(const Registers& now);
  bool AddStep(const Context& context);
  bool FollowFramePointers(const CodeMap::Reader& code, const Registers& registers);
  // Of `all`, to which `addresses_` is added unless it is the same as `previous`.
  BurstTrace::Slice Keep(std::pmr::vector<Address>& all, BurstTrace::Slice previous) const;

  const CodeMap& code_;
  const ThreadStacks& stacks_;
  const BurstOptions options_;
  const AddressRange stack_ = stacks_.current().bounds;
  BurstTrace trace_;
  ShadowStack shadow_;
  uint32_t traps_ = 0;
  Registers last_registers_;
  InstructionEffect last_effect_;
  uint64_t loaded_from_stack_ = 0;  // A bit for each Register.

  // Of the current step.
  std::pmr::vector<ShadowStack::Call> calls_;
  std::pmr::vector<Address> addresses_;
  std::pmr::vector<CodeLocation> locations_;
  std::pmr::vector<Frame> frames_;
};

}  // namespace vmp::internal
