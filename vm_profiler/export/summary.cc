#include <algorithm>
#include <iomanip>
#include <map>
#include <numeric>
#include <sstream>

#include "vm_profiler/base/own_work.h"
#include "vm_profiler/export.h"
#include "vm_profiler/export/text.h"
#include "vm_profiler/export/warnings.h"
#include "vm_profiler/export/weights.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/profile/provenance.h"

namespace vmp {
namespace {

using internal::OneLineName;
using Kind = Profile::Function::Kind;
using Metric = Profile::Metric;
using Quality = Profile::Sample::Quality;

constexpr size_t kRowsShown = 12;
constexpr size_t kLongestName = 72;

std::string Shortened(std::string_view name) {
  std::string line = OneLineName(name);
  if (line.size() <= kLongestName) return line;
  size_t length = kLongestName - 3;
  while ((line[length] & 0xc0) == 0x80) --length;  // Not within a character.
  return line.substr(0, length) + "...";
}

// Such as "1.5 MiB".
std::string AsBytes(int64_t bytes) {
  constexpr std::array kUnits = {" B", " KiB", " MiB", " GiB", " TiB", " PiB"};
  if (bytes < 1024) return std::to_string(bytes) + kUnits[0];
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  const int64_t tenths = std::llround(amount * 10);
  return std::to_string(tenths / 10) + '.' + std::to_string(tenths % 10) + kUnits[unit];
}

class Summary {
 public:
  explicit Summary(const Profile& profile)
      : profile_(profile),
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
    WriteCompleteness();
    out_ << internal::ProvenanceLine(internal::CountFrames(profile_, walks_by_stack_));
    WriteLosses();
    out_ << internal::UnnamedFunctionsLine(profile_) << internal::WarningLines(profile_);
    return out_.str();
  }

 private:
  bool shows_time() const { return profile_.metric == Metric::kTime; }
  std::string Heading(std::string_view part) const {
    const char* bytes = profile_.metric == Metric::kLiveBytes ? " live" : " allocated";
    const std::string heading = std::string(part) + (shows_time() ? " time" : bytes);
    return std::string((shows_time() ? 17 : 19) - heading.size(), ' ') + heading;
  }

  void CountWalk(StackIndex stack) {
    ++walks_;
    if (stack != StackIndex::kNone) ++walks_by_stack_[Raw(stack)];
  }

  void CountWalks(const Profile::Thread& thread) {
    if (shows_time()) {
      for (const Profile::Sample& sample : thread.samples) {
        if (sample.quality != Quality::kNoStack) CountWalk(sample.stack);
        if (sample.quality != Quality::kIncomplete) continue;
        ++incomplete_[sample.end == WalkEnd::kRoot ? "gap or guess" : ToString(sample.end)];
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
    out_ << samples << " allocation samples (one per "
         << AsBytes(static_cast<int64_t>(profile_.allocation_interval))
         << "): " << total(Metric::kAllocatedBytes) << " allocated, " << total(Metric::kLiveBytes)
         << " live\n";
  }

  void WriteHottestFunctions() {
    struct Row {
      int64_t self = 0;
      int64_t total = 0;
      size_t last_counted_in = SIZE_MAX;  // A recursive function counts once per stack.
      const Profile::Function* function = nullptr;
      std::map<uint32_t, int64_t> self_by_line;
    };
    std::vector<Row> rows(profile_.functions.size());
    for (size_t stack = 0; stack < weights_.size(); ++stack) {
      if (weights_[stack] == 0) continue;
      const Profile::Frame& charged = FrameToCharge(stack);
      rows[Raw(charged.function)].self += weights_[stack];
      rows[Raw(charged.function)].self_by_line[charged.position.line] += weights_[stack];
      for (const FrameIndex frame : profile_.FramesOf(static_cast<StackIndex>(stack))) {
        Row& row = rows[Raw(profile_[frame].function)];
        row.function = &profile_[profile_[frame].function];
        if (std::exchange(row.last_counted_in, stack) != stack) row.total += weights_[stack];
      }
    }
    std::erase_if(rows, [](const Row& row) { return row.self == 0; });
    std::ranges::stable_sort(rows, std::greater(), &Row::self);
    rows.resize(std::min(rows.size(), kRowsShown));

    out_ << '\n' << Heading("self") << Heading("total") << "  function\n";
    for (const Row& row : rows) {
      WriteWeight(row.self);
      WriteWeight(row.total);
      // Time spreads over a function, whereas memory comes from a line.
      const uint32_t heaviest =
          std::ranges::max_element(row.self_by_line, {}, [](const auto& line) {
            return line.second;
          })->first;
      const uint32_t line = shows_time() || heaviest == 0 ? row.function->line : heaviest;
      out_ << "  " << Shortened(row.function->name) << Origin(*row.function, line) << '\n';
    }
  }

  std::string Origin(const Profile::Function& function, uint32_t line) const {
    const std::string& path = internal::FileOrModuleOf(profile_, function);
    if (path.empty()) return "";
    std::string origin = "  (" + Shortened(internal::FileName(path));
    if (line != 0) origin.append(":").append(std::to_string(line));
    return origin + ')';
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

  void WriteWeight(int64_t weight) {
    if (shows_time()) {
      out_ << std::setw(7) << (weight + 500'000) / 1'000'000 << " ms";
    } else {
      out_ << std::setw(12) << AsBytes(weight);
    }
    out_ << std::setw(6) << 100 * static_cast<double>(weight) / static_cast<double>(total_) << '%';
  }

  // Memory is charged to whoever used a container, rather than to the C++ library's allocator. Time
  // in the kernel is charged to the function that entered it.
  const Profile::Frame& FrameToCharge(size_t stack) const {
    const auto passes_it_on = [this](const Profile::Function& function) {
      return shows_time() ? function.kind == Kind::kNote && function.name == "[kernel]"
                          : function.file.find("/include/c++/") != std::string::npos;
    };
    Profile::Stack node = profile_.stacks[stack];
    while (node.caller != StackIndex::kNone &&
           passes_it_on(profile_[profile_[node.frame].function]))
      node = profile_[node.caller];
    return profile_[node.frame];
  }

  const Profile& profile_;
  std::vector<int64_t> weights_;
  int64_t total_;
  uint64_t walks_ = 0;
  std::vector<uint64_t> walks_by_stack_ = std::vector<uint64_t>(profile_.stacks.size());
  std::map<std::string_view, uint64_t> incomplete_;
  Groups by_process_;  // Empty unless the profile is of several.
  std::ostringstream out_;
};

}  // namespace

std::string Summarize(const Profile& profile) {
  const hook_support::ScopedOwnWork own_work;
  return Summary(profile).Write();
}

}  // namespace vmp
