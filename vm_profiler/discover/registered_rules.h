#pragma once

#include <unordered_map>

#include "vm_profiler/target/target.h"
#include "vm_profiler/walk/rule_finder.h"

namespace vmp::internal {

// Finds rules in the unwind data that JITs have given to the system, and failing that by tracing.
// The system does not say when such data changes, so none of it goes into the code map. One thread
// at a time.
class RegisteredRules final : public RuleFinder {
 public:
  explicit RegisteredRules(const Target& target) : target_(target) {}

  // Call this before walking samples that are newer than the last call.
  void NoteTimePassed() { known_.clear(); }

  // Returns a finder that asks `tracer` too, or null if that is null.
  RuleFinder* With(RuleFinder* tracer) {
    tracer_ = tracer;
    return tracer != nullptr ? this : nullptr;
  }

  const UnwindRule* FindRule(FrameProbe& frame) override;
  bool FollowsACall(Address address) override { return tracer_->FollowsACall(address); }

 private:
  const Target& target_;
  RuleFinder* tracer_ = nullptr;
  // Null for an address that has none.
  std::unordered_map<uintptr_t, std::unique_ptr<const RegisteredRule>> known_;
};

}  // namespace vmp::internal
