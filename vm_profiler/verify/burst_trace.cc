#include "vm_profiler/verify/burst_trace.h"

#include <algorithm>
#include <span>
#include <utility>

namespace vmp::internal {
namespace {

using Addresses = std::span<const Address>;
using Step = BurstTrace::Step;
using Event = Step::Event;

size_t CommonPrefix(Addresses a, Addresses b) {
  return static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

struct ByContents {
  bool operator()(Addresses a, Addresses b) const {
    if (a.size() != b.size()) return a.size() < b.size();
    return a.data() != b.data() && std::ranges::lexicographical_compare(a, b);
  }
};
template <typename T>
using StackMap = std::pmr::map<Addresses, T, ByContents>;

class Judge {
 public:
  Judge(const BurstTrace& trace, BurstFindings& findings)
      : trace_(trace),
        steps_(trace.steps),
        findings_(findings),
        memory_(findings.get_allocator().resource()),
        lasting_calls_(steps_.size(), memory_),
        outer_(steps_.size(), memory_) {}

  void Run() {
    FindLastingCalls();
    for (size_t i = 0; i < steps_.size(); ++i) outer_[i] = FindOuterFrames(i);
    size_t first = 0;
    for (size_t start = 0, i = 0; i < steps_.size(); ++i) {
      if (steps_[i].event != Event::kOuterReturn && i + 1 < steps_.size()) continue;
      for (const size_t end : FindAbandonments(start, i + 1))
        JudgeSteps(std::exchange(first, end), end);
      start = i + 1;
    }
    JudgeSteps(first, steps_.size());
  }

 private:
  Addresses WalkedAt(size_t i) const {
    return Addresses(trace_.walked).subspan(steps_[i].walked.start, steps_[i].walked.size);
  }
  Addresses CalledAt(size_t i) const {
    return Addresses(trace_.called).subspan(steps_[i].called.start, steps_[i].called.size);
  }

  // A tail call or a longjmp gives up frames over several instructions, and a walk may leave them
  // out from the first. These are the calls that are still there at the next call or return.
  void FindLastingCalls() {
    for (size_t i = steps_.size(); i-- > 0;) {
      size_t& count = lasting_calls_[i] = steps_[i].called.size;
      if (steps_[i].event == Event::kOuterReturn) count = 0;
      if (i + 1 == steps_.size() || steps_[i].event == Event::kCall) continue;
      count =
          std::min(count, steps_[i].event == Event::kReturn ? steps_[i + 1].called.size + size_t{1}
                                                            : lasting_calls_[i + 1]);
    }
  }

  // What the walk has beyond the burst's own calls, if it has those right and reached the root.
  std::optional<Addresses> FindOuterFrames(size_t i) const {
    for (size_t kept = CalledAt(i).size() + 1;
         steps_[i].reached_root && kept-- > lasting_calls_[i];) {
      if (CommonPrefix(WalkedAt(i), CalledAt(i).last(kept)) == kept)
        return WalkedAt(i).subspan(kept);
    }
    return std::nullopt;
  }

  // Frames from before the burst can go with no return too. That is believed if the stack pointer
  // is moved, a jump follows, and the stack that most walks had found never comes back. Returns the
  // first step without it, for each time that happens between two outer returns.
  std::pmr::vector<size_t> FindAbandonments(size_t start, size_t end) const {
    struct Seen {
      size_t count = 0, last = 0;
    };
    StackMap<Seen> seen(memory_);
    for (size_t i = start; i < end; ++i) {
      if (const auto& outer = outer_[i]) seen[*outer] = {seen[*outer].count + 1, i};
    }
    std::pmr::vector<size_t> firsts(memory_);
    for (size_t i = start; i < end; ++i) {
      const auto& before = outer_[i];
      if (!before || seen[*before].last != i || 2 * seen[*before].count <= i - start) continue;
      const std::optional<size_t> landing = LandingAfter(i, end);
      const std::optional<Addresses> after = landing ? outer_[*landing] : std::nullopt;
      if (!after || after->size() >= before->size() ||
          !std::ranges::equal(*after, before->last(after->size())))
        continue;
      firsts.push_back(start = i + 1);
    }
    return firsts;
  }

  std::optional<size_t> LandingAfter(size_t step, size_t end) const {
    constexpr size_t kLongestShuffle = 200;
    bool has_moved = false;
    for (size_t back = 1;
         back <= std::min(step, kLongestShuffle) && steps_[step - back].event < Event::kJump;
         ++back)
      has_moved |= steps_[step - back].event == Event::kMovesStack;
    for (size_t i = step;
         i + 1 < std::min(end, step + kLongestShuffle) && steps_[i].event < Event::kCall; ++i) {
      has_moved |= steps_[i].event == Event::kMovesStack;
      if (has_moved && steps_[i].event == Event::kJump) return i + 1;
    }
    return std::nullopt;
  }

  // Over these steps, outer frames go only by returning.
  void JudgeSteps(size_t first, size_t end) {
    std::pmr::vector<Address> outer(memory_);
    for (size_t i = first; i < end; ++i) {
      if (steps_[i].event == Event::kOuterReturn) outer.push_back(steps_[i].returned_to);
    }
    const size_t returned_to = outer.size();
    StackMap<size_t> votes(memory_);
    for (size_t i = first, gone = 0; i < end;
         gone += steps_[i++].event == Event::kOuterReturn ? 1U : 0U) {
      const Addresses known = Addresses(outer).subspan(gone);
      const auto& claimed = outer_[i];
      if (claimed && CommonPrefix(known, *claimed) == known.size())
        ++votes[claimed->subspan(known.size())];
    }
    const auto winner =
        std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; });
    if (winner != votes.end())
      outer.insert(outer.end(), winner->first.begin(), winner->first.end());
    for (size_t i = first, gone = 0; i < end;
         gone += steps_[i++].event == Event::kOuterReturn ? 1U : 0U)
      JudgeStep(i, Addresses(outer).subspan(gone), returned_to - gone);
  }

  void JudgeStep(size_t i, Addresses outer, size_t confirmed_outer) {
    const Step& step = steps_[i];
    const Addresses walked = WalkedAt(i);
    size_t most_right = 0;
    for (size_t kept = CalledAt(i).size() + 1; kept-- > lasting_calls_[i];) {
      size_t right = CommonPrefix(walked, CalledAt(i).last(kept));
      if (right == kept) right += CommonPrefix(walked.subspan(kept), outer);
      most_right = std::max(most_right, right);
      if (!step.reached_root || right != walked.size() || right != kept + outer.size()) continue;
      if (const auto& from = step.guessed_from) {
        ++findings_[{Verdict::kGuessed, step.leaf.region, from->region, from->offset}];
        return;
      }
      ++findings_[{kept + confirmed_outer > 0 ? Verdict::kConfirmed : Verdict::kUnconfirmed,
                   step.leaf.region}];
      findings_[{Verdict::kConfirmedFrames}] += static_cast<int64_t>(kept + confirmed_outer);
      findings_[{Verdict::kUnconfirmedFrames}] +=
          static_cast<int64_t>(outer.size() - confirmed_outer);
      return;
    }
    // With nothing to compare a broken walk with, the last frame that is in any code is to blame.
    const auto locations =
        std::span(trace_.walked_locations).subspan(step.walked.start, step.walked.size);
    if (outer.size() == confirmed_outer && most_right == CalledAt(i).size() + confirmed_outer) {
      while (most_right < locations.size() && locations[most_right].region != RegionId::kNone)
        ++most_right;
    }
    const CodeLocation culprit = most_right == 0 ? step.leaf : locations[most_right - 1];
    ++findings_[{step.reached_root ? Verdict::kWrong : Verdict::kIncomplete, step.leaf.region,
                 culprit.region, culprit.offset}];
  }

  const BurstTrace& trace_;
  std::span<const Step> steps_;
  BurstFindings& findings_;
  std::pmr::memory_resource* memory_;
  std::pmr::vector<size_t> lasting_calls_;
  std::pmr::vector<std::optional<Addresses>> outer_;
};

}  // namespace

void JudgeBurst(const BurstTrace& trace, BurstFindings& findings) { Judge(trace, findings).Run(); }

}  // namespace vmp::internal
