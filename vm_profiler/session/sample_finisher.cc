#include "vm_profiler/session/sample_finisher.h"

#include "vm_profiler/trace/traced_walks.h"
#include "vm_profiler/walk/copied_chains.h"

namespace vmp::internal {

void SampleFinisher::FinishSuspendedWalk(TakenSample& sample) {
  if (!sample.rest) return;
  frames_.resize(max_depth_);
  const auto room = std::span(frames_).first(max_depth_ - sample.frames.size());
  SuspendedWalk& rest = *sample.rest;
  const bool is_on_fiber = rest.state.IsOnUndeclaredFiber();
  if (is_on_fiber) {
    CopiedMemory memory = MemoryOf(sample.copy);
    rest.state = WalkState::OnUndeclaredStack(memory, rest.state.frame, sample.copy.start);
  }
  // Most suspended walks only needed a pending rule, so a tracer is not made until one has failed.
  const CodeMap& map = discovery_.map();
  Tracer* tracer = nameless_.has_tracer() ? nameless_.tracer() : nullptr;
  WalkResult walk = FinishWalk(map, rest, sample.copy, room, registered_.With(tracer));
  if (!walk.complete && walk.end != WalkEnd::kTooDeep && tracer == nullptr) {
    tracer = nameless_.tracer();
    walk = FinishWalk(map, rest, sample.copy, room, registered_.With(tracer));
  }
  if (is_on_fiber) walk = CutAtRootOfFiber(CodeMap::Reader(map), tracer, walk, room).value_or(walk);
  if (is_on_fiber && walk.end == WalkEnd::kCopyEnded) walk.end = WalkEnd::kUnknownStack;
  // A process's first chain may have been added just as this sample was half walked.
  if (sample.frames.empty()) walk = MergeCopiedChains(sample.copy, room, walk);

  constexpr size_t kMostPlacesKept = 100'000;
  if (nameless_.place_count() > kMostPlacesKept) nameless_.ForgetPlaces();
  // A library that has come and gone unseen is not generated code.
  if (!rest.moment.may_be_in_unseen_image)
    nameless_.Locate(room.first(walk.frame_count),
                     [](RegionId id) { return id == RegionId::kNone; });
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
