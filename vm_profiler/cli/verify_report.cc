#include "vm_profiler/cli/verify_report.h"

#include <algorithm>
#include <iomanip>
#include <numeric>
#include <sstream>

#include "vm_profiler/export/text.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/profile/provenance.h"
#include "vm_profiler/verify/verdict.h"

namespace vmp::cli {
namespace {

using internal::kVerdictNames;
using internal::Verdict;

constexpr size_t kPlacesShown = 15;
constexpr size_t kLongestName = 100;

struct Counts {
  int64_t operator[](Verdict verdict) const { return by_verdict[Raw(verdict)]; }
  int64_t exact() const { return (*this)[Verdict::kConfirmed] + (*this)[Verdict::kUnconfirmed]; }
  int64_t steps() const {
    return std::reduce(by_verdict.begin(), &by_verdict[Raw(Verdict::kConfirmedFrames)]);
  }

  std::array<int64_t, kVerdictNames.size()> by_verdict{};
};

std::string_view LabelOf(const Profile& profile, const Profile::Sample& sample,
                         std::string_view key) {
  const auto found = profile[sample.labels].find(key);
  return found != profile[sample.labels].end() ? std::string_view(found->second) : "";
}

// Such as "fib+0x1c", or "memcpy (libc.so.6+0x9b2f0)".
std::string PlaceOf(const Profile& profile, const Profile::Sample& sample) {
  const Profile::Frame& frame = profile[profile.FramesOf(sample.stack).front()];
  const Profile::Function& function = profile[frame.function];
  std::string place =
      internal::ValidUtf8(internal::OneLineName(function.name).substr(0, kLongestName));
  if (function.kind == Profile::Function::Kind::kNote) return place;
  if (function.module == ModuleIndex::kNone)
    return place.append("+").append(LabelOf(profile, sample, "offset"));
  return place.append(" (")
      .append(internal::FileName(profile[function.module].path))
      .append("+")
      .append(ToHex(frame.address))
      .append(")");
}

void WriteRow(std::ostream& out, std::string_view code, const Counts& counts) {
  // Rounded down, so that 100% means all.
  const int64_t hundredths = counts.exact() * 10'000 / counts.steps();
  out << std::left << std::setw(10) << code << std::right << std::setw(13) << counts.steps()
      << std::setw(8) << static_cast<double>(hundredths) / 100 << '%';
  for (const Verdict verdict :
       {Verdict::kUnconfirmed, Verdict::kGuessed, Verdict::kIncomplete, Verdict::kWrong})
    out << std::setw(13) << counts[verdict];
  out << '\n';
}

internal::ProvenanceCounts FramesByProvenance(std::span<const Profile> findings) {
  internal::ProvenanceCounts counts{};
  for (const Profile& profile : findings) {
    for (const Profile::Thread& thread : profile.threads) {
      for (const Profile::Sample& sample : thread.samples) {
        const std::string_view name = LabelOf(profile, sample, internal::kProvenanceLabel);
        for (size_t i = 0; i < counts.size(); ++i) {
          if (name == internal::NameOf(static_cast<Provenance>(i)))
            counts[i] += static_cast<uint64_t>(sample.weight);
        }
      }
    }
  }
  return counts;
}

}  // namespace

std::string VerifyReportOf(std::span<const Profile> findings) {
  Counts total;
  std::map<std::string_view, Counts> by_code;
  std::map<std::string, int64_t> by_place;
  for (const Profile& profile : findings) {
    for (const Profile::Thread& thread : profile.threads) {
      for (const Profile::Sample& sample : thread.samples) {
        const auto verdict = static_cast<size_t>(
            std::ranges::find(kVerdictNames, LabelOf(profile, sample, "verdict")) -
            kVerdictNames.begin());
        if (verdict == kVerdictNames.size()) continue;
        total.by_verdict[verdict] += sample.weight;
        by_code[LabelOf(profile, sample, "code")].by_verdict[verdict] += sample.weight;
        if (verdict >= Raw(Verdict::kGuessed) && verdict <= Raw(Verdict::kWrong))
          by_place[PlaceOf(profile, sample)] += sample.weight;
      }
    }
  }
  if (total.steps() == 0)
    return "Nothing was stepped: the program ran too briefly, or it blocks or handles "
           "SIGTRAP.\nexact at 0 of 0 instructions\n";

  std::ostringstream out;
  out << std::fixed << std::setprecision(2)
      << "code       instructions    exact  unconfirmed      guessed   incomplete        wrong\n";
  for (const auto& [code, counts] : by_code) {
    if (counts.steps() > 0) WriteRow(out, code, counts);
  }
  WriteRow(out, "all", total);
  out << "\nOf the callers in exact stacks, a call or a return confirmed "
      << total[Verdict::kConfirmedFrames] << " and none confirmed "
      << total[Verdict::kUnconfirmedFrames] << ".\n"
      << internal::ProvenanceLine(FramesByProvenance(findings));

  std::vector<std::pair<std::string, int64_t>> places(by_place.begin(), by_place.end());
  std::ranges::stable_sort(places, std::greater(), [](const auto& place) { return place.second; });
  places.resize(std::min(places.size(), kPlacesShown));
  if (!places.empty()) out << "\ninstructions  last frame that was right\n";
  for (const auto& [place, count] : places) out << std::setw(12) << count << "  " << place << '\n';
  out << "\nexact at " << total.exact() << " of " << total.steps() << " instructions\n";
  return out.str();
}

}  // namespace vmp::cli
