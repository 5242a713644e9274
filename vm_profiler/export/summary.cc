#include <algorithm>
#include <iomanip>
#include <map>
#include <numeric>
#include <sstream>

#include "vm_profiler/export.h"
#include "vm_profiler/export/text.h"
#include "vm_profiler/native/module.h"

namespace vmp {
namespace {

using internal::OneLineName;
using Kind = Profile::Function::Kind;
using Quality = Profile::Sample::Quality;

constexpr size_t kFunctionsShown = 12;
constexpr size_t kLongestName = 72;

std::string Shortened(std::string_view name) {
  std::string line = OneLineName(name);
  if (line.size() <= kLongestName) return line;
  size_t length = kLongestName - 3;
  while ((line[length] & 0xc0) == 0x80) --length;  // Not within a character.
  return line.substr(0, length) + "...";
}

class Summary {
 public:
  explicit Summary(const Profile& profile)
      : profile_(profile),
        weights_(internal::WeightsByStack(profile)),
        total_(std::reduce(weights_.begin(), weights_.end())) {
    out_.imbue(std::locale::classic());
    out_ << std::fixed << std::setprecision(1);
    for (const Profile::Thread& thread : profile.threads) {
      for (const Profile::Sample& sample : thread.samples) {
        if (sample.quality != Quality::kNoStack) ++walks_;
        if (sample.quality != Quality::kIncomplete) continue;
        ++incomplete_[sample.end == WalkEnd::kRoot ? "gap or guess" : ToString(sample.end)];
      }
    }
  }

  std::string Write() && {
    WriteHeadline();
    if (total_ > 0) {
      WriteHottestFunctions();
      WriteTiers();
    }
    out_ << '\n';
    WriteCompleteness();
    WriteLosses();
    return out_.str();
  }

 private:
  void WriteHeadline() {
    const size_t threads = profile_.threads.size();
    out_ << walks_ << " samples over " << static_cast<double>(total_) / 1e6 << " ms of "
         << (profile_.clock == Clock::kWall ? "wall" : "CPU") << " time in " << threads
         << (threads == 1 ? " thread (" : " threads (") << ToString(profile_.clock) << ", "
         << std::chrono::seconds(1) / std::max(profile_.interval, std::chrono::nanoseconds(1))
         << " Hz)\n";
    if (threads == 0) out_ << "No thread was registered: call RegisterThisThread on each one.\n";
  }

  void WriteHottestFunctions() {
    struct Row {
      int64_t self = 0;
      int64_t total = 0;
      size_t last_counted_in = SIZE_MAX;  // A recursive function counts once per stack.
      const Profile::Function* function = nullptr;
    };
    std::vector<Row> rows(profile_.functions.size());
    for (size_t stack = 0; stack < weights_.size(); ++stack) {
      if (weights_[stack] == 0) continue;
      rows[Raw(LeafOf(stack).function)].self += weights_[stack];
      for (const FrameIndex frame : profile_.FramesOf(static_cast<StackIndex>(stack))) {
        Row& row = rows[Raw(profile_[frame].function)];
        row.function = &profile_[profile_[frame].function];
        if (std::exchange(row.last_counted_in, stack) != stack) row.total += weights_[stack];
      }
    }
    std::erase_if(rows, [](const Row& row) { return row.self == 0; });
    std::ranges::stable_sort(rows, std::greater(), &Row::self);
    rows.resize(std::min(rows.size(), kFunctionsShown));

    out_ << "\n        self time       total time  function\n";
    for (const Row& row : rows) {
      WriteTime(row.self);
      WriteTime(row.total);
      out_ << "  " << Shortened(row.function->name) << Origin(*row.function) << '\n';
    }
  }

  std::string Origin(const Profile::Function& function) const {
    const std::string& path = internal::FileOrModuleOf(profile_, function);
    if (path.empty()) return "";
    std::string origin = "  (" + Shortened(internal::FileName(path));
    if (function.line != 0) origin.append(":").append(std::to_string(function.line));
    return origin + ')';
  }

  void WriteTiers() {
    std::map<std::string, int64_t> by_tier;
    for (size_t stack = 0; stack < weights_.size(); ++stack) {
      if (weights_[stack] == 0) continue;
      const Profile::Frame& leaf = LeafOf(stack);
      const Profile::Function& function = profile_[leaf.function];
      by_tier[function.kind == Kind::kNote ? function.name : std::string(ToString(leaf.tier))] +=
          weights_[stack];
    }
    std::vector<std::pair<std::string, int64_t>> rows(by_tier.begin(), by_tier.end());
    std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
    out_ << "\n        self time  tier\n";
    for (const auto& [tier, weight] : rows) {
      WriteTime(weight);
      out_ << "  " << tier << '\n';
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
    for (const auto& [failure, count] : failures) {
      out_ << "Threads not sampled: " << count << " (" << failure << ")\n";
    }
  }

  void WriteTime(int64_t weight) {
    const auto nanoseconds = static_cast<double>(weight);
    out_ << std::setw(7) << (weight + 500'000) / 1'000'000 << " ms" << std::setw(6)
         << 100 * nanoseconds / static_cast<double>(total_) << '%';
  }

  const Profile::Frame& LeafOf(size_t stack) const {
    return profile_[profile_.stacks[stack].frame];
  }

  const Profile& profile_;
  std::vector<int64_t> weights_;
  int64_t total_;
  uint64_t walks_ = 0;
  std::map<std::string_view, uint64_t> incomplete_;
  std::ostringstream out_;
};

}  // namespace

std::string Summarize(const Profile& profile) { return Summary(profile).Write(); }

}  // namespace vmp
