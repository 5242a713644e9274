#pragma once

#include <vector>

#include "vm_profiler/platform/single_step.h"
#include "vm_profiler/verify/findings.h"
#include "vm_profiler/verify/handler_memory.h"
#include "vm_profiler/verify/shadow_stack.h"

namespace vmp::internal {

// Compares a walk with the shadow stack at each step of one thread. OnStep takes no lock and does
// not call malloc.
class StepChecker final : public SingleStepper::Listener {
 public:
  StepChecker(const CodeMap& code, const VerifyOptions& options);

  // The return addresses that lie beneath all that is stepped, as far as they are known.
  void set_outer_frames(std::vector<Address> addresses) { outer_frames_ = std::move(addresses); }
  bool OnStep(const Context& context) override;
  const Findings& Finish();

 private:
  // A tail call or a longjmp gives up frames over several instructions, and its rules may say so
  // from the first. A walk that lacks the newest calls, and perhaps has the place to land in their
  // stead, is right if that comes true before any call or return.
  struct Forecast {
    size_t depth;
    std::optional<Address> landing;
    Findings::Fault* otherwise;
    uint64_t steps;
  };

  void FollowLastInstruction(const Registers& now);
  void SettleForecasts(bool too_late, Address pc);
  AddressRange StackAround(Address sp) const;

  void CheckWalk(const CodeMap::Reader& code, const Context& context);
  void WalkFramePointers(const Registers& registers);
  size_t FirstDifference(size_t actual_from, size_t expected_from) const;
  bool MakeForecast(const CodeMap::Reader& code);
  Findings::Fault& NoteFault(const CodeMap::Reader& code, size_t culprit, std::string_view problem);
  void NoteReached(const CodeMap::Reader& code, Address pc);

  const CodeMap& code_;
  const VerifyOptions& options_;
  const ThreadStacks& stacks_ = ThisThreadStacks();
  std::vector<Address> outer_frames_;
  std::vector<Frame> frames_;

  HandlerMemory memory_;
  ShadowStack shadow_;
  Findings findings_{memory_.get()};
  std::pmr::vector<Forecast> forecasts_{memory_.get()};
  Registers last_registers_;
  InstructionEffect last_effect_;

  // Of the current step. Both begin with the instruction itself, and go on with return addresses.
  std::pmr::vector<ShadowStack::Call> expected_{memory_.get()};
  std::pmr::vector<Address> actual_{memory_.get()};
  bool actual_was_cut_ = false;
};

}  // namespace vmp::internal
