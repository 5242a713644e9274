#pragma once

#include "vm_profiler/discover/discovery.h"
#include "vm_profiler/discover/nameless_code.h"
#include "vm_profiler/discover/registered_rules.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/sources/sample_ring.h"

namespace vmp::internal {

// Does for a sample's stack what its source could not: it finds new code, finishes a suspended
// walk, and drops frames that may have been taken for the wrong code. One thread at a time. It may
// parse files, so its caller must hold no lock that the program's threads wait for.
class SampleFinisher {
 public:
  SampleFinisher(Discovery& discovery, const ProfilerOptions& options)
      : discovery_(discovery),
        reads_listings_(options.read_jit_listings),
        max_depth_(options.max_depth) {}

  // Call this before the samples are finished, with the images of a look that came after them.
  // Only a later look at the target can tell what code they ran in.
  void FindNewCode(std::optional<ImageList> images) {
    ambiguous_ = discovery_.Refresh(std::move(images), reads_listings_);
    nameless_.NoteTimePassed();
    registered_.NoteTimePassed();
  }
  // It describes the generated code in the last sample that was finished.
  const NamelessCode& nameless() const { return nameless_; }

  // Both may change the sample's frames, its end, and whether it is complete.
  void FinishSuspendedWalk(TakenSample& sample);
  void CutAtAmbiguousCode(TakenSample& sample) const;

 private:
  Discovery& discovery_;
  const bool reads_listings_;
  const size_t max_depth_;
  AmbiguousRegions ambiguous_;
  NamelessCode nameless_{discovery_.target()};
  RegisteredRules registered_{discovery_.target()};
  std::vector<Frame> frames_;  // Empty until it is first needed.
};

}  // namespace vmp::internal
