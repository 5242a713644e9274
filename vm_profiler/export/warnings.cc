#include "vm_profiler/export/warnings.h"

#include <algorithm>

#include "vm_profiler/export/text.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/profile/nameless_share.h"
#include "vm_profiler/profile/profile_builder.h"
#include "vm_profiler/walk/advice.h"

namespace vmp::internal {
namespace {

using Kind = Profile::Function::Kind;

bool HasNote(const Profile& profile, std::string_view text) {
  const std::string name = std::string("[").append(text).append("]");
  return std::ranges::any_of(profile.functions, [&name](const Profile::Function& function) {
    return function.kind == Kind::kNote && function.name == name;
  });
}

// A walk cannot get past unknown machine code exactly, so in a complete stack it is bytecode.
bool HasUnregisteredBytecode(const Profile& profile) {
  std::vector<bool> has_unknown_frame;
  for (const auto& [caller, frame] : profile.stacks) {
    const Profile::Function& function = profile[profile[frame].function];
    const bool is_unknown = function.kind == Kind::kNote && function.name == "[unknown]" &&
                            profile[frame].provenance == Provenance::kNone;
    has_unknown_frame.push_back(is_unknown ||
                                (caller != StackIndex::kNone && has_unknown_frame[Raw(caller)]));
  }
  const auto shows_it = [&](const Profile::Sample& sample) {
    return sample.quality == Profile::Sample::Quality::kComplete &&
           sample.stack != StackIndex::kNone && has_unknown_frame[Raw(sample.stack)];
  };
  return std::ranges::any_of(profile.threads, [&](const Profile::Thread& thread) {
    return std::ranges::any_of(thread.samples, shows_it);
  });
}

// A sample now and then finds a frame half built, and that is nothing to mend.
bool HasManyBrokenChains(const Profile& profile) {
  size_t all = 0;
  size_t broken = 0;
  for (const Profile::Thread& thread : profile.threads) {
    all += thread.samples.size();
    broken += static_cast<size_t>(
        std::ranges::count(thread.samples, WalkEnd::kBadChain, &Profile::Sample::end));
  }
  return broken > 1 + all / 100;
}

}  // namespace

std::string WarningLines(const Profile& profile) {
  std::vector<std::string> warnings(profile.warnings.begin(), profile.warnings.end());
  for (const WalkEnd end : {WalkEnd::kBadRecord, WalkEnd::kWrongTier}) {
    if (HasNote(profile, ToString(end))) warnings.emplace_back(AdviceFor(end));
  }
  if (HasManyBrokenChains(profile)) warnings.emplace_back(AdviceFor(WalkEnd::kBadChain));
  if (HasUnregisteredBytecode(profile)) {
    warnings.emplace_back(
        "some interpreted frames are [unknown]. Add their bytecode to the code map, with the "
        "interpreted tier, before it runs");
  }
  if (const double share = NamelessShare(profile); share >= kNamelessShareWorthTelling) {
    warnings.insert(warnings.begin(),
                    std::to_string(std::lround(100 * share)) +
                        "% of the time is in generated code that has no name. Have its JIT write a "
                        "perf map or a jitdump, or use GDB's JIT interface");
  }
  const auto has_bad_label = [](const Profile::LabelSet& labels) {
    return labels.contains(kBadLabelKey);
  };
  if (std::ranges::any_of(profile.label_sets, has_bad_label)) {
    warnings.emplace_back(
        "a label was freed or overwritten while it was published. Keep its text until it is "
        "popped, "
        "and restore a checkpoint after a longjmp");
  }
  std::string lines;
  for (const std::string& warning : warnings)
    lines.append("Warning: ").append(OneLineName(warning)) += '\n';
  return lines;
}

std::string UnnamedFunctionsLine(const Profile& profile) {
  std::map<std::string_view, size_t> counts;
  for (const Profile::Function& function : profile.functions) {
    if (function.kind != Kind::kNative || function.module == ModuleIndex::kNone) continue;
    const std::string_view file = FileName(profile[function.module].path);
    if (function.name.starts_with(std::string(file) + "+0x")) ++counts[file];
  }
  if (counts.empty()) return "";
  constexpr size_t kMostShown = 4;
  std::vector<std::pair<std::string_view, size_t>> modules(counts.begin(), counts.end());
  std::ranges::stable_sort(modules, std::greater(), [](const auto& entry) { return entry.second; });
  std::string line = "Functions with no symbol: ";
  for (const auto& [file, count] : std::span(modules).first(std::min(modules.size(), kMostShown))) {
    if (file != modules[0].first) line += ", ";
    line.append(std::to_string(count)).append(" in ").append(OneLineName(file));
  }
  if (modules.size() > kMostShown)
    line += ", and some in " + std::to_string(modules.size() - kMostShown) + " more";
  return line + '\n';
}

}  // namespace vmp::internal
