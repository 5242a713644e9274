#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <vector>

#include "vm_profiler/walk/sampled_frame.h"

namespace vmp::internal {

// Libraries and listed code are found after they begin to run, and found gone after they are gone.
// So when an address changes hands, some samples may have been given to the wrong owner. This is
// the stretch of monotonic time in which a sample that names a region cannot be believed.
struct AmbiguousTime {
  bool Contains(std::chrono::nanoseconds time) const { return from <= time && time < until; }

  std::chrono::nanoseconds from = std::chrono::nanoseconds::min();
  std::chrono::nanoseconds until = std::chrono::nanoseconds::max();
};

using AmbiguousRegions = std::map<RegionId, AmbiguousTime>;

// Makes the first frame that cannot be believed unknown, and returns whether there was one. Its
// callers go too, since they were found by a rule that may be for other code.
inline bool CutAtAmbiguousCode(const AmbiguousRegions& ambiguous, std::chrono::nanoseconds time,
                               std::vector<SampledFrame>& frames) {
  if (ambiguous.empty()) return false;
  const auto first = std::ranges::find_if(frames, [&](const SampledFrame& frame) {
    const auto found = ambiguous.find(frame.region);
    return found != ambiguous.end() && found->second.Contains(time);
  });
  if (first == frames.end()) return false;
  *first = {RegionId::kNone, {}, first->link, Provenance::kNone};
  frames.erase(first + 1, frames.end());
  return true;
}

}  // namespace vmp::internal
