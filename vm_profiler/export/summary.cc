#include <algorithm>
#include <iomanip>
#include <map>
#include <numeric>
#include <sstream>

#include "vm_profiler/base/own_work.h"
#include "vm_profiler/export.h"
#include "vm_profiler/export/amounts.h"
#include "vm_profiler/export/formats.h"
#include "vm_profiler/export/function_costs.h"
#include "vm_profiler/export/text.h"
#include "vm_profiler/export/warnings.h"
#include "vm_profiler/export/weights.h"
#include "vm_profiler/profile/provenance.h"

namespace vmp {
namespace {

using internal::AsBytes;
using internal::Shortened;
using Kind = Profile::Function::Kind;
using Metric = Profile::Metric;
using Quality = Profile::Sample::Quality;

constexpr size_t kRowsShown = 12;

class Summary {
 public:
  Summary(const Profile& profile, size_t function_count)
      : profile_(profile),
        function_count_(function_count),
        weights_(internal::WeightsByStack(profile, profile.metric)),
        total_(std::reduce(weights_.begin(), weights_.end())) {
    out_.imbue(std::locale::classic());
    out_ << std::fixed << std::setprecision(1);
    for (const Profile::Thread& thread : profile.threads) {
      CountWalks(thread);
      if (thread.process_id == 0) continue;
      int64_t& total = by_process_[internal::ProcessOf(thread)];
      internal::ForEachWeight(thread, profile.metric,
                              [&total](StackIndex, int64_t weight) { total += weight; });
    }
  }

  std::string Write() && {
    if (shows_time()) WriteTimeHeadline();
    if (!shows_time() || profile_.allocation_interval != 0) WriteAllocationHeadline();
    if (total_ > 0) {
      WriteHottestFunctions();
      shows_time() ? WriteGroups("tier", TimeByTier()) : WriteGroups("type", BytesByType());
      if (by_process_.size() > 1) WriteGroups("process", by_process_);
    }
    out_ << '\n';
    profile_.is_aggregated ? WriteMarkedStacks() : WriteCompleteness();
    out_ << internal::ProvenanceLine(internal::CountFrames(profile_, walks_by_stack_));
    if (!profile_.is_aggregated) WriteLosses();
    out_ << internal::UnnamedFunctionsLine(profile_) << internal::WarningLines(profile_);
    return out_.str();
  }

 private:
  bool shows_time() const { return profile_.metric == Metric::kTime; }
  std::string Heading(std::string_view part) const {
    return internal::WeightHeading(profile_, part);
  }

  void CountWalk(StackIndex stack, uint64_t count = 1) {
    walks_ += count;
    if (stack != StackIndex::kNone) walks_by_stack_[Raw(stack)] += count;
  }

  void CountWalks(const Profile::Thread& thread) {
    if (shows_time()) {
      for (const Profile::Sample& sample : thread.samples) {
        const auto count = static_cast<uint64_t>(sample.count);
        if (sample.quality != Quality::kNoStack) CountWalk(sample.stack, count);
        if (sample.quality != Quality::kIncomplete) continue;
        incomplete_[sample.end == WalkEnd::kRoot ? "gap or guess" : ToString(sample.end)] += count;
      }
    }
    for (const Profile::Allocation& block : thread.allocations) {
      if (!internal::CountsTowards(block, profile_.metric)) continue;
      CountWalk(block.stack);
      if (!block.complete) ++incomplete_["marked incomplete"];
    }
  }

  void WriteTimeHeadline() {
    if (profile_.clock == Clock::kNone) {
      out_ << "Time was not sampled.\n";
      return;
    }
    if (!profile_.counted_unit.empty()) {
      out_ << internal::AsAmount(profile_, total_) << ' ' << Shortened(profile_.counted_unit)
           << '\n';
      return;
    }
    const size_t threads = profile_.threads.size();
    out_ << walks_ << (walks_ == 1 ? " sample" : " samples") << " over "
         << static_cast<double>(total_) / 1e6 << " ms of "
         << (profile_.clock == Clock::kWall ? "wall" : "CPU") << " time in " << threads
         << (threads == 1 ? " thread" : " threads");
    if (by_process_.size() > 1) out_ << " of " << by_process_.size() << " processes";
    out_ << " (" << ToString(profile_.clock) << ", "
         << std::chrono::seconds(1) / std::max(profile_.interval, std::chrono::nanoseconds(1))
         << " Hz)\n";
    if (threads == 0) out_ << "No thread was registered: call RegisterThisThread on each one.\n";
  }

  void WriteAllocationHeadline() {
    if (profile_.allocation_interval == 0) {
      out_ << "Allocations were not sampled.\n";
      return;
    }
    size_t samples = 0;
    for (const Profile::Thread& thread : profile_.threads) samples += thread.allocations.size();
    const auto total = [this](Metric metric) {
      const std::vector<int64_t> weights = internal::WeightsByStack(profile_, metric);
      return AsBytes(std::reduce(weights.begin(), weights.end()));
    };
    out_ << (profile_.is_aggregated ? "Allocation" : std::to_string(samples) + " allocation")
         << " samples (one per " << AsBytes(static_cast<int64_t>(profile_.allocation_interval))
         << "): " << total(Metric::kAllocatedBytes) << " allocated, " << total(Metric::kLiveBytes)
         << " live\n";
  }

  void WriteHottestFunctions() {
    const std::vector<internal::FunctionCost> costs =
        internal::CostsOfFunctions(profile_, weights_);
    std::vector<size_t> hottest(costs.size());
    std::iota(hottest.begin(), hottest.end(), 0);
    std::erase_if(hottest, [&costs](size_t i) { return costs[i].self == 0; });
    std::ranges::stable_sort(hottest, std::greater(), [&costs](size_t i) { return costs[i].self; });
    hottest.resize(std::min(hottest.size(), function_count_));

    out_ << '\n' << Heading("self") << Heading("total") << "  function\n";
    for (const size_t index : hottest) {
      const internal::FunctionCost& cost = costs[index];
      const Profile::Function& function = profile_.functions[index];
      WriteWeight(cost.self);
      WriteWeight(cost.total);
      // Time spreads over a function, whereas memory comes from a line.
      const uint32_t heaviest =
          std::ranges::max_element(cost.self_by_line, {}, [](const auto& line) {
            return line.second;
          })->first;
      const uint32_t line = shows_time() || heaviest == 0 ? function.line : heaviest;
      out_ << "  " << internal::NameAndOrigin(profile_, function, line);
      if (profile_.merges_tiers && function.kind == Kind::kScript)
        out_ << "  " << internal::TierShares(cost);
      out_ << '\n';
    }
  }

  using Groups = std::map<std::string, int64_t>;

  Groups TimeByTier() const {
    Groups by_tier;
    for (size_t stack = 0; stack < weights_.size(); ++stack) {
      if (weights_[stack] == 0) continue;
      const Profile::Frame& leaf = profile_[profile_.stacks[stack].frame];
      const Profile::Function& function = profile_[leaf.function];
      by_tier[function.kind == Kind::kNote ? function.name : std::string(ToString(leaf.tier))] +=
          weights_[stack];
    }
    return by_tier;
  }

  Groups BytesByType() const {
    Groups by_type;
    for (const Profile::Thread& thread : profile_.threads) {
      for (const Profile::Allocation& block : thread.allocations) {
        if (internal::CountsTowards(block, profile_.metric))
          by_type[internal::TypeName(profile_, block)] += block.estimated_bytes();
      }
    }
    return by_type;
  }

  void WriteGroups(std::string_view title, const Groups& groups) {
    std::vector<std::pair<std::string, int64_t>> rows(groups.begin(), groups.end());
    std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
    if (rows.size() > kRowsShown) {
      int64_t rest = 0;
      for (const auto& [name, weight] : std::span(rows).subspan(kRowsShown)) rest += weight;
      rows[kRowsShown] = {"(" + std::to_string(rows.size() - kRowsShown) + " more)", rest};
      rows.resize(kRowsShown + 1);
    }
    out_ << '\n' << Heading("self") << "  " << title << '\n';
    for (const auto& [name, weight] : rows) {
      WriteWeight(weight);
      out_ << "  " << Shortened(name) << '\n';
    }
  }

  void WriteCompleteness() {
    uint64_t complete = walks_;
    for (const auto& [reason, count] : incomplete_) complete -= count;
    out_ << "Complete stacks: " << complete << " of " << walks_;
    if (walks_ > 0) {
      // Rounded down, so that 100% means all.
      const uint64_t hundredths = complete * 10'000 / walks_;
      out_ << " (" << std::setprecision(2) << static_cast<double>(hundredths) / 100 << "%)";
    }
    for (const auto& [reason, count] : incomplete_) out_ << ", " << reason << ": " << count;
    out_ << '\n';
  }

  // Another tool may not mark an incomplete stack at all, so the rest are not called complete.
  void WriteMarkedStacks() {
    out_ << "The file has only totals, and does not say how many stacks are complete.\n";
    if (incomplete_.empty() || !shows_time()) return;
    const char* separator = "Marked incomplete: ";
    for (const auto& [reason, count] : incomplete_)
      out_ << std::exchange(separator, ", ") << reason << ": " << count;
    out_ << '\n';
  }

  void WriteLosses() {
    Profile::Counts sum;
    std::map<std::string, size_t> failures;
    for (const Profile::Thread& thread : profile_.threads) {
      sum += thread.counts;
      if (!thread.failure.empty()) ++failures[thread.failure];
    }
    out_ << "Lost samples: " << sum.lost_to_full_buffer + sum.lost_to_overload;
    if (sum.lost_to_full_buffer > 0) out_ << ", buffer full: " << sum.lost_to_full_buffer;
    if (sum.lost_to_overload > 0) out_ << ", overload: " << sum.lost_to_overload;
    out_ << '\n';
    if (profile_.lost_allocations > 0)
      out_ << "Lost allocation samples: " << profile_.lost_allocations << '\n';
    for (const auto& [failure, count] : failures) {
      out_ << "Threads not sampled: " << count << " (" << failure << ")\n";
    }
  }

  void WriteWeight(int64_t weight) { out_ << internal::WeightColumn(profile_, weight, total_); }

  const Profile& profile_;
  const size_t function_count_;
  std::vector<int64_t> weights_;
  int64_t total_;
  uint64_t walks_ = 0;
  std::vector<uint64_t> walks_by_stack_ = std::vector<uint64_t>(profile_.stacks.size());
  std::map<std::string_view, uint64_t> incomplete_;
  Groups by_process_;  // Empty unless the profile is of several.
  std::ostringstream out_;
};

}  // namespace

std::string internal::ToSummary(const Profile& profile, size_t function_count) {
  return Summary(profile, function_count).Write();
}

std::string Summarize(const Profile& profile) {
  const hook_support::ScopedOwnWork own_work;
  return internal::ToSummary(profile, kRowsShown);
}

}  // namespace vmp
