#pragma once

#include "vm_profiler/discover/discovery.h"
#include "vm_profiler/trace/tracer.h"
#include "vm_profiler/verify/burst_trace.h"
#include "vm_profiler/verify/declared_stacks.h"
#include "vm_profiler/verify/shadow_stack.h"

namespace vmp::internal {

// Traces one burst of the calling thread's steps. It runs in signal handlers, takes no lock, and
// does not call malloc.
class Burst {
 public:
  // `tracer` may be null.
  Burst(Discovery& discovery, Tracer* tracer, const ThreadStacks& stacks,
        const BurstOptions& options, std::pmr::memory_resource* memory)
      : discovery_(discovery),
        tracer_(tracer),
        stacks_(stacks),
        options_(options),
        trace_(memory),
        shadow_(memory, CurrentStackBounds(stacks)),
        calls_(memory),
        addresses_(memory),
        locations_(memory),
        frames_(kDefaultMaxDepth, memory) {}

  // Returns whether the instruction that is about to run may be stepped.
  bool OnStep(const Context& context);
  const BurstTrace& trace() const { return trace_; }

 private:
  bool FollowLastInstruction(const Registers& now);
  void FollowPoppedReturnAddress(const InstructionEffect& effect, const Registers& now);
  bool IsInInterpreter(Address address) const;
  std::optional<Address> FindPushedReturnAddress() const;
  bool AddStep(const Context& context);
  bool WalkFramePointers(const CodeMap::Reader& code, const Registers& registers);
  // Returns the slice of `all` that equals `addresses_`. That is `previous` if the stack has not
  // changed since the last step, and otherwise it is appended.
  BurstTrace::Slice Keep(std::pmr::vector<Address>& all, BurstTrace::Slice previous) const;

  Discovery& discovery_;
  Tracer* const tracer_;
  const ThreadStacks& stacks_;
  const BurstOptions options_;
  const AddressRange stack_ = CurrentStackBounds(stacks_);
  BurstTrace trace_;
  ShadowStack shadow_;
  uint32_t traps_ = 0;
  Registers last_registers_;
  InstructionEffect last_effect_;
  uint64_t loaded_from_stack_ = 0;  // A bit for each Register.
  // The register that the newest return address was popped into. A copy from that register, a call
  // or a return clears it.
  std::optional<Cell> popped_return_address_;

  // Of the current step.
  std::pmr::vector<ShadowStack::Call> calls_;
  std::pmr::vector<Address> addresses_;
  std::pmr::vector<CodeLocation> locations_;
  std::pmr::vector<Frame> frames_;
};

}  // namespace vmp::internal
