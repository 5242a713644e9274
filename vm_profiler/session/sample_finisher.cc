#include "vm_profiler/session/sample_finisher.h"

namespace vmp::internal {

void SampleFinisher::FinishSuspendedWalk(TakenSample& sample) {
  if (!sample.rest) return;
  frames_.resize(max_depth_);
  const auto room = std::span(frames_).first(max_depth_ - sample.frames.size());
  const WalkResult walk = FinishWalk(discovery_.map(), *sample.rest, sample.copy, room);
  ForEachSampledFrame(room.first(walk.frame_count),
                      [&sample](SampledFrame frame) { sample.frames.push_back(frame); });
  sample.facts.end = walk.end;
  sample.facts.complete = walk.complete;
}

void SampleFinisher::CutAtAmbiguousCode(TakenSample& sample) const {
  if (!internal::CutAtAmbiguousCode(ambiguous_, sample.facts.time, sample.frames)) return;
  sample.facts.end = WalkEnd::kUnknownCode;
  sample.facts.complete = false;
}

}  // namespace vmp::internal
