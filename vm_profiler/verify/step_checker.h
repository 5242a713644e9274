#pragma once

#include <vector>

#include "vm_profiler/target/local_target.h"
#include "vm_profiler/trace/tracer.h"
#include "vm_profiler/verify/findings.h"
#include "vm_profiler/verify/handler_memory.h"
#include "vm_profiler/verify/shadow_stack.h"
#include "vm_profiler/verify/stepper/single_step.h"

namespace vmp::internal {

// Compares a walk with the shadow stack at each step of one thread. OnStep takes no lock and does
// not call malloc.
class StepChecker final : public SingleStepper::Listener {
 public:
  // `copy_buffer` may be empty unless the options ask for walks of copies.
  StepChecker(const CodeMap& code, const VerifyOptions& options, Mapping copy_buffer);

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
    Findings::Fault* fault_if_true;  // Null unless the walk is wrong in some other way too.
    Findings::Fault* fault_if_false;

    auto operator<=>(const Forecast&) const = default;
  };
  // How a walk lines up with the shadow stack.
  struct Alignment {
    size_t dropped = 0;
    bool has_landing = false;
  };

  void FollowLastInstruction(const Registers& now);
  void SettleForecasts(bool too_late, Address pc);
  AddressRange StackAround(Address sp) const;

  void CheckWalk(const CodeMap::Reader& code, const Context& context);
  void WalkFramePointers(const Registers& registers);
  void WalkByRules(const CodeMap::Reader& code, const Context& context);
  size_t FirstDifference(Alignment alignment) const;
  std::optional<Alignment> FindBetterAlignment() const;
  Findings::Fault* Judge(const CodeMap::Reader& code, Alignment alignment);
  Findings::Fault* BlameLostRegister(const CodeMap::Reader& code, size_t failed);
  Findings::Fault& NoteFault(const CodeMap::Reader& code, size_t culprit, std::string_view problem);
  void NoteReached(const CodeMap::Reader& code, Address pc);

  const CodeMap& code_;
  const VerifyOptions& options_;
  const ThreadStacks& stacks_ = ThisThreadStacks();
  std::vector<Address> outer_frames_;
  std::vector<Frame> frames_;
  Mapping copy_buffer_;
  LocalTarget process_;
  Tracer::Owner tracer_;  // Null unless the options ask for one.

  HandlerMemory memory_;
  ShadowStack shadow_;
  Findings findings_{memory_.get()};
  std::pmr::map<Forecast, uint64_t> forecasts_{memory_.get()};  // With the steps that made each.
  int steps_past_limit_ = 0;
  Registers last_registers_;
  InstructionEffect last_effect_;

  // The rest is of the current step.
  Registers registers_;
  // Both begin with the instruction itself, and go on with return addresses.
  std::pmr::vector<ShadowStack::Call> expected_{memory_.get()};
  std::pmr::vector<Address> actual_{memory_.get()};
  bool actual_was_cut_ = false;
  std::string_view why_incomplete_;
  std::string_view other_problem_;
};

}  // namespace vmp::internal
