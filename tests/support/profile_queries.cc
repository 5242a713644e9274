#include "tests/support/profile_queries.h"

#include "vm_profiler/export/text.h"

namespace vmp::test {
namespace {

using Quality = Profile::Sample::Quality;

Tally TallyIf(const Profile& profile, const std::function<bool(const Profile::Sample&)>& counts) {
  Tally tally;
  for (const Profile::Thread& thread : profile.threads) {
    for (const Profile::Sample& sample : thread.samples) {
      if (!counts(sample)) continue;
      ++tally.samples;
      if (sample.quality == Quality::kComplete) ++tally.complete;
      tally.weight += static_cast<double>(sample.weight);
    }
  }
  return tally;
}

}  // namespace

Profile ProfileOf(const ProfilerOptions& options, const std::function<void()>& work) {
  RegisterThisThread().OrAbort();
  StartProfiling(options).OrAbort();
  work();
  return StopProfiling().value();
}

std::string StackText(const Profile& profile, StackIndex stack, bool lines) {
  std::string text = ";";
  for (const FrameIndex index : profile.FramesOf(stack)) {
    const Profile::Frame& frame = profile[index];
    if (lines && frame.tier != Tier::kNative) {
      text.append(profile[frame.function].name)
          .append(":")
          .append(std::to_string(frame.position.line));
    } else {
      text.append(internal::FrameLabel(profile, frame));
    }
    text += ';';
  }
  return text;
}

Tally TallyOf(const Profile& profile, const std::vector<std::string>& parts, bool lines) {
  return TallyIf(profile, [&](const Profile::Sample& sample) {
    const std::string text = StackText(profile, sample.stack, lines);
    size_t from = 0;
    for (const std::string& part : parts) {
      from = text.find(part, from);
      if (from == std::string::npos) return false;
      from += part.size() - 1;  // Neighbours share a semicolon.
    }
    return true;
  });
}

Tally TallyOfWalks(const Profile& profile) {
  return TallyIf(profile,
                 [](const Profile::Sample& sample) { return sample.quality != Quality::kNoStack; });
}

}  // namespace vmp::test
