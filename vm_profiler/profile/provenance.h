#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "vm_profiler/profile.h"

namespace vmp::internal {

// How many frames were left by each kind of rule, indexed by Provenance.
using ProvenanceCounts = std::array<uint64_t, Raw(Provenance::kNone)>;

// Async-signal-safe.
inline void Count(Provenance provenance, uint64_t frames, ProvenanceCounts& counts) {
  if (Raw(provenance) < counts.size()) counts[Raw(provenance)] += frames;
}

// `walks_by_stack` says how many walks ended in each of the profile's stacks.
ProvenanceCounts CountFrames(const Profile& profile, std::vector<uint64_t> walks_by_stack);

// Such as "compiler".
std::string_view NameOf(Provenance provenance);

// The line of a summary or a report that gives the shares. It is empty if nothing was counted.
std::string ProvenanceLine(const ProvenanceCounts& counts);

}  // namespace vmp::internal
