#include "vm_profiler/profile/nameless_share.h"

#include "vm_profiler/profile/profile_builder.h"

namespace vmp::internal {

double NamelessShare(const Profile& profile) {
  double nameless = 0;
  double all = 0;
  for (const Profile::Thread& thread : profile.threads) {
    for (const Profile::Sample& sample : thread.samples) {
      const auto weight = static_cast<double>(sample.weight);
      all += weight;
      if (sample.stack == StackIndex::kNone) continue;
      const Profile::Frame& leaf = profile[profile[sample.stack].frame];
      if (leaf.tier == Tier::kJit && profile[leaf.function].name.starts_with(kNamelessPrefix))
        nameless += weight;
    }
  }
  return all > 0 ? nameless / all : 0;
}

}  // namespace vmp::internal
