#include "jit_test_vm/verify/script_stack.h"

#include <algorithm>
#include <utility>

namespace jit_test_vm {
namespace {

using Activation = ScriptStack::Activation;
using Kind = TraceEvent::Kind;

bool Matches(std::span<const Activation> walked, std::span<const Activation> kept, bool was_cut) {
  if (was_cut && kept.size() > walked.size()) kept = kept.last(walked.size());
  return std::ranges::equal(walked, kept, [](Activation found, Activation wanted) {
    return found.function == wanted.function && (wanted.line == 0 || found.line == wanted.line);
  });
}

}  // namespace

std::string_view ScriptStack::Apply(TraceEvent event) {
  if (event.kind == Kind::kNone || failing_) return {};
  const std::optional<uint32_t> callee_seen = std::exchange(callee_seen_, std::nullopt);
  old_allowed_ = false;
  callee_allowed_ = event.kind != Kind::kEntered && event.kind != Kind::kReturned;
  switch (event.kind) {
    case Kind::kEntered:
      current_.push_back({event.value, 0});
      break;
    case Kind::kCalling:
      current_.back().line = event.value;
      break;
    case Kind::kReturned:
      current_.back().line = 0;
      break;
    case Kind::kLeaving:
      BeginChange();
      current_.pop_back();
      break;
    case Kind::kResuming: {
      BeginChange();
      resume_depths_.push_back(current_.size());
      const Activations& resumed = suspended_[event.value];
      current_.insert(current_.end(), resumed.begin(), resumed.end());
      break;
    }
    case Kind::kYielding: {
      BeginChange();
      const auto first = current_.begin() + static_cast<ptrdiff_t>(resume_depths_.back());
      suspended_[event.value].assign(first, current_.end());
      current_.erase(first, current_.end());
      resume_depths_.pop_back();
      break;
    }
    case Kind::kFailing:
      failing_ = true;
      // A function can fail in its prologue.
      if (callee_seen) current_.push_back({*callee_seen, 0});
      return {};
    case Kind::kNone:
      break;
  }
  const bool was_entered = event.kind == Kind::kEntered && callee_seen == event.value;
  return callee_seen && !was_entered ? "earlier walks had a script frame that was not called" : "";
}

void ScriptStack::BeginChange() {
  old_ = current_;
  old_allowed_ = true;
}

std::string_view ScriptStack::Check(std::span<const Activation> walked, bool was_cut) {
  if (failing_) {
    // Frames only go, and their lines no longer matter.
    if (!was_cut && walked.size() < current_.size()) current_.resize(walked.size());
    const auto same_function = [](Activation a, Activation b) { return a.function == b.function; };
    return was_cut || std::ranges::equal(walked, current_, same_function) ? ""
                                                                          : "wrong script stack";
  }
  if (old_allowed_ && Matches(walked, old_, was_cut)) return {};
  old_allowed_ = false;
  if (!callee_seen_ && Matches(walked, current_, was_cut)) return {};
  if (callee_allowed_ && !walked.empty() &&
      callee_seen_.value_or(walked.back().function) == walked.back().function &&
      Matches(walked.first(walked.size() - 1), current_, was_cut)) {
    callee_seen_ = walked.back().function;
    return {};
  }
  return "wrong script stack";
}

}  // namespace jit_test_vm
