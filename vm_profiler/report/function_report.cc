#include <algorithm>
#include <numeric>

#include "vm_profiler/export/amounts.h"
#include "vm_profiler/export/function_costs.h"
#include "vm_profiler/export/hot_instructions.h"
#include "vm_profiler/export/text.h"
#include "vm_profiler/export/weights.h"
#include "vm_profiler/profile/function_names.h"
#include "vm_profiler/report/text_reports.h"

namespace vmp::internal {
namespace {

using WeightsByFunction = std::map<FunctionIndex, int64_t>;

struct Neighbours {
  WeightsByFunction callers;
  WeightsByFunction callees;
};

// A stack counts once for each neighbour, however often a recursion repeats the call.
Neighbours NeighboursOf(const Profile& profile, std::span<const int64_t> weights,
                        FunctionIndex function) {
  Neighbours found;
  for (size_t stack = 0; stack < weights.size(); ++stack) {
    if (weights[stack] == 0) continue;
    std::set<FunctionIndex> callers;
    std::set<FunctionIndex> callees;
    for (Profile::Stack node = profile.stacks[stack]; node.caller != StackIndex::kNone;
         node = profile[node.caller]) {
      const FunctionIndex callee = profile[node.frame].function;
      const FunctionIndex caller = profile[profile[node.caller].frame].function;
      if (callee == function) callers.insert(caller);
      if (caller == function) callees.insert(callee);
    }
    for (const FunctionIndex caller : callers) found.callers[caller] += weights[stack];
    for (const FunctionIndex callee : callees) found.callees[callee] += weights[stack];
  }
  return found;
}

class FunctionReport {
 public:
  FunctionReport(const Profile& profile, size_t rows) : profile_(profile), rows_(rows) {}

  std::string Write(const std::vector<bool>& is_wanted) const {
    constexpr size_t kMostFunctions = 5;
    WeightsByFunction totals;
    for (size_t i = 0; i < costs_.size(); ++i) {
      if (is_wanted[i]) totals[static_cast<FunctionIndex>(i)] = costs_[i].total;
    }
    std::string text;
    for (const auto& [function, total] : Heaviest(totals, kMostFunctions))
      text += (text.empty() ? "" : "\n") + Describe(function);
    if (totals.size() > kMostFunctions) {
      text += "\n" + std::to_string(totals.size() - kMostFunctions) +
              " more functions have this name. NAME:LINE picks one.\n";
    }
    return text;
  }

 private:
  template <typename Key>
  static std::vector<std::pair<Key, int64_t>> Heaviest(const std::map<Key, int64_t>& weights,
                                                       size_t most) {
    std::vector<std::pair<Key, int64_t>> rows(weights.begin(), weights.end());
    std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
    rows.resize(std::min(rows.size(), most));
    return rows;
  }

  std::string Name(FunctionIndex function) const {
    return NameAndOrigin(profile_, profile_[function], profile_[function].line);
  }
  std::string Row(int64_t weight, const std::string& text) const {
    return WeightColumn(profile_, weight, total_) + "  " + text + '\n';
  }

  std::string Table(const char* part, const char* title, const auto& weights,
                    const auto& name) const {
    if (weights.empty()) return "";
    std::string text = '\n' + WeightHeading(profile_, part) + "  " + title + '\n';
    for (const auto& [key, weight] : Heaviest(weights, rows_)) text += Row(weight, name(key));
    if (weights.size() > rows_)
      text += PadLeft("and ", 23) + std::to_string(weights.size() - rows_) + " more\n";
    return text;
  }

  std::string Describe(FunctionIndex function) const {
    const FunctionCost& cost = costs_[Raw(function)];
    const bool has_tiers =
        profile_[function].kind == Profile::Function::Kind::kScript && cost.self > 0;
    std::string text = Name(function) + '\n' + Row(cost.total, "total") +
                       Row(cost.self, has_tiers ? "self: " + TierShares(cost) : "self");
    if (cost.self_by_line.size() > cost.self_by_line.count(0)) {
      text += Table("self", "line", cost.self_by_line,
                    [](uint32_t line) { return line != 0 ? std::to_string(line) : "(no line)"; });
    }
    const auto [callers, callees] = NeighboursOf(profile_, weights_, function);
    const auto name = [this](FunctionIndex other) { return Name(other); };
    return text + Table("total", "caller", callers, name) + Table("total", "callee", callees, name);
  }

  const Profile& profile_;
  const size_t rows_;
  const std::vector<int64_t> weights_ = WeightsByStack(profile_, profile_.metric);
  const int64_t total_ = std::reduce(weights_.begin(), weights_.end());
  const std::vector<FunctionCost> costs_ = CostsOfFunctions(profile_, weights_);
};

std::string ListingText(const Profile& profile, const InstructionListing& listing, int64_t total) {
  constexpr size_t kInstructionWidth = 44;
  const Profile::Function& function = profile[listing.function];
  std::string text = NameAndOrigin(profile, function, function.line) + ", " +
                     std::string(ToString(listing.tier)) + " at " + ToHex(listing.start.value()) +
                     ": " + std::to_string(listing.weight / 1'000'000) + " ms, " +
                     AsShare(listing.weight, total) + " of all\n";
  for (const InstructionListing::Row& row : listing.rows) {
    text += PadLeft(row.weight > 0 ? AsShare(row.weight, listing.weight) : "", 7);
    text +=
        row.text.empty() ? PadLeft("...", 9) : PadLeft(ToHex(Raw(row.offset)), 9) + "  " + row.text;
    if (!row.source.empty())
      text += PadLeft("  ", kInstructionWidth - std::min(kInstructionWidth, row.text.size())) +
              row.source;
    text += '\n';
  }
  return text;
}

}  // namespace

Result<std::string> ReportFunction(const Profile& profile, std::string_view name, size_t rows) {
  const Result<std::vector<bool>> wanted = FindFunctions(profile, name);
  if (!wanted.ok()) return wanted.error();
  return FunctionReport(profile, rows).Write(wanted.value());
}

Result<std::string> ReportInstructions(const Profile& profile, std::string_view name,
                                       size_t listings) {
  if (!profile.keeps_code)
    return Error{ErrorCode::kNotFound,
                 "the profile has no machine code. Record with --keep-code, and save as .pb.gz"};
  const Result<std::vector<bool>> wanted =
      name.empty() ? Result(std::vector<bool>()) : FindFunctions(profile, name);
  if (!wanted.ok()) return wanted.error();
  const std::vector<int64_t> weights = WeightsByStack(profile, Profile::Metric::kTime);
  const int64_t total = std::reduce(weights.begin(), weights.end());
  std::string text;
  for (const InstructionListing& listing : ListHotInstructions(profile, listings, wanted.value()))
    text += (text.empty() ? "" : "\n") + ListingText(profile, listing, total);
  if (!text.empty()) return text;
  return Error{ErrorCode::kNotFound, "no sample stopped in machine code" +
                                         (name.empty() ? "" : " of '" + std::string(name) + "'") +
                                         " that was kept. An interpreted function has none"};
}

}  // namespace vmp::internal
