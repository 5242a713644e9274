#include "vm_profiler/export/amounts.h"

#include <array>

namespace vmp::internal {
namespace {

using Metric = Profile::Metric;

constexpr size_t kShareWidth = 7;

size_t AmountWidth(const Profile& profile) { return profile.metric == Metric::kTime ? 10 : 12; }

std::string WithOneDecimal(double number) {
  const auto tenths = static_cast<int64_t>(std::nearbyint(number * 10));
  return std::to_string(tenths / 10) + '.' + std::to_string(tenths % 10);
}

}  // namespace

std::string AsBytes(int64_t bytes) {
  constexpr std::array kUnits = {" B", " KiB", " MiB", " GiB", " TiB", " PiB"};
  if (bytes < 1024) return std::to_string(bytes) + kUnits[0];
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return WithOneDecimal(amount) + kUnits[unit];
}

std::string AsAmount(const Profile& profile, int64_t weight) {
  if (profile.metric != Metric::kTime) return AsBytes(weight);
  if (!profile.counted_unit.empty()) return std::to_string(weight / profile.interval.count());
  return std::to_string((weight + 500'000) / 1'000'000) + " ms";
}

std::string AsShare(int64_t part, int64_t whole) {
  return WithOneDecimal(whole > 0 ? 100 * static_cast<double>(part) / static_cast<double>(whole)
                                  : 0) +
         '%';
}

std::string WeightColumn(const Profile& profile, int64_t weight, int64_t total) {
  return PadLeft(AsAmount(profile, weight), AmountWidth(profile)) +
         PadLeft(AsShare(weight, total), kShareWidth);
}

std::string WeightHeading(const Profile& profile, std::string_view part) {
  const char* what = profile.counted_unit.empty() ? " time" : " count";
  if (profile.metric != Metric::kTime)
    what = profile.metric == Metric::kLiveBytes ? " live" : " allocated";
  return PadLeft(std::string(part) + what, AmountWidth(profile) + kShareWidth);
}

std::string PadLeft(const std::string& text, size_t width) {
  return std::string(width - std::min(width, text.size()), ' ') + text;
}

}  // namespace vmp::internal
