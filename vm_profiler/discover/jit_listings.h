#pragma once

#include "codemap/code_map.h"
#include "vm_profiler/discover/ambiguous_regions.h"
#include "vm_profiler/discover/listing_files.h"
#include "vm_profiler/trace/tracer.h"

namespace vmp::internal {

// Keeps a code map in step with a target's listings, for walks that are taken in a signal handler.
// Rules are inferred from the code. One thread at a time.
class JitListings {
 public:
  JitListings(const Target& target, CodeMap& map) : target_(target), map_(map) {}

  // Reads what has been listed since the last call, and returns whether there was any. It looks for
  // a jitdump only if a walk `met_unknown_code`.
  bool Refresh(bool met_unknown_code);
  // The regions that newer code has replaced.
  const AmbiguousRegions& ambiguous_regions() const { return ambiguous_; }
  void Inherit(const Ancestor& ancestor) { files_.Inherit(ancestor); }

 private:
  void Add(ListedCode code);
  UnwindTable RulesFor(const ListedCode& code);

  const Target& target_;
  CodeMap& map_;
  ListingFiles files_{target_, [this](ListedCode code) { Add(std::move(code)); }};
  Tracer::Owner tracer_;  // Null until some code is listed.
  AmbiguousRegions ambiguous_;
};

}  // namespace vmp::internal
