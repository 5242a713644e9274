#include <algorithm>
#include <array>
#include <cmath>

#include "vm_profiler/export/amounts.h"
#include "vm_profiler/export/function_costs.h"
#include "vm_profiler/export/text.h"
#include "vm_profiler/export/warnings.h"
#include "vm_profiler/export/weights.h"
#include "vm_profiler/report/text_reports.h"

namespace vmp::internal {
namespace {

// Chance alone takes about one function in 370 this far. A profile has hundreds, so the usual two
// standard deviations would flag several in every comparison.
constexpr double kDeviationsOfNoise = 3;

// Samples land in a function as a Poisson process does. So the variance of its weight is the sum of
// the squares of its samples' weights.
struct Change {
  int64_t amount() const { return weights[1] - weights[0]; }
  int64_t noise() const { return std::llround(kDeviationsOfNoise * std::sqrt(variance)); }
  void Add(size_t side, int64_t weight, double weight_of_one_sample) {
    weights[side] += weight;
    variance += static_cast<double>(weight) * weight_of_one_sample;
  }

  std::array<int64_t, 2> weights{};
  double variance = 0;
};

double WeightOfOne(const Profile& /*profile*/, const Profile::Sample& sample) {
  return static_cast<double>(sample.weight) / static_cast<double>(sample.count);
}

// A file keeps only totals of allocations. A block that is larger than the interval is always
// sampled.
double WeightOfOne(const Profile& profile, const Profile::Allocation& /*block*/) {
  return static_cast<double>(profile.allocation_interval);
}

std::string RowOf(const Profile& profile, const Change& change, const std::string& name) {
  constexpr size_t kWidth = 12;
  const int64_t size = std::abs(change.amount());
  const char* sign = change.amount() < 0 ? "-" : "+";
  return PadLeft(AsAmount(profile, change.weights[0]), kWidth) +
         PadLeft(AsAmount(profile, change.weights[1]), kWidth) +
         PadLeft(sign + AsAmount(profile, size), kWidth) +
         PadLeft(AsAmount(profile, change.noise()), kWidth) +
         (size > change.noise() ? "  changed       " : "  within noise  ") + name + '\n';
}

}  // namespace

std::string ReportDifference(const Profile& both, size_t rows) {
  Change whole;
  std::map<FunctionIndex, Change> by_function;
  for (const size_t side : {0, 1}) {
    ForEachEvent(both.threads[side], both.metric, [&](const auto& event, int64_t weight) {
      whole.Add(side, weight, WeightOfOne(both, event));
      by_function[FrameToCharge(both, event.stack).function].Add(side, weight,
                                                                 WeightOfOne(both, event));
    });
  }
  std::vector<std::pair<FunctionIndex, Change>> changes(by_function.begin(), by_function.end());
  std::erase_if(changes, [](const auto& entry) { return entry.second.amount() == 0; });
  std::ranges::stable_sort(changes, std::greater(),
                           [](const auto& entry) { return std::abs(entry.second.amount()); });

  std::string text =
      "      before       after      change       noise  verdict       function, by its self "
      "weight\n" +
      RowOf(both, whole, "(all)");
  for (const auto& [function, change] : std::span(changes).first(std::min(rows, changes.size())))
    text += RowOf(both, change, NameAndOrigin(both, both[function], both[function].line));
  const auto real = std::ranges::count_if(changes, [](const auto& entry) {
    return std::abs(entry.second.amount()) > entry.second.noise();
  });
  return text + '\n' + std::to_string(real) + " of " + std::to_string(by_function.size()) +
         " functions changed by more than the noise, which is three standard deviations of "
         "sampling.\n"
         "It leaves out how much two runs of the same program differ.\n" +
         WarningLines(both);
}

}  // namespace vmp::internal
