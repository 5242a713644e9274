#include "vm_profiler/discover/registered_rules.h"

namespace vmp::internal {

const UnwindRule* RegisteredRules::FindRule(FrameProbe& frame) {
  const Address address = frame.registers.pc() - (frame.is_interrupted ? 0 : 1);
  const auto [entry, is_new] = known_.try_emplace(address.value());
  if (is_new) {
    if (const std::optional<RegisteredRule> found = target_.FindRegisteredRule(address))
      entry->second = std::make_unique<const RegisteredRule>(*found);
  }
  const RegisteredRule* registered = entry->second.get();
  if (registered == nullptr) return tracer_->FindRule(frame);

  // V8 and others describe their whole code space as one function that keeps a frame pointer. That
  // is wrong in each real function's prologue, and in code that builds no frame.
  constexpr size_t kLargestRealFunction = size_t{1} << 20;
  if (registered->function_size > kLargestRealFunction && frame.is_interrupted)
    return tracer_->FindRule(frame);

  // The sample may be of code that has since been replaced.
  const auto [outcome, caller] = frame.Try(registered->rule);
  const bool holds = outcome == FrameProbe::Trial::Outcome::kCopyEnded ||
                     (outcome == FrameProbe::Trial::Outcome::kCaller && FollowsACall(caller));
  return holds ? &registered->rule : tracer_->FindRule(frame);
}

}  // namespace vmp::internal
