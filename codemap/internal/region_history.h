#pragma once

#include <array>
#include <vector>

#include "codemap/internal/region_record.h"

namespace vmp::internal {

// When a sample was taken.
struct SampleMoment {
  Epoch epoch = Epoch::kNone;
  // False if the loader said then that the sample's unknown code was in no library. A library that
  // is found at that address later has only taken the code's place.
  bool may_be_in_unseen_image = true;
};

// A walk that is finished later meets addresses whose code may have moved or died since the sample.
// This remembers the places that regions have recently left, so that such a walk can still tell
// what was there. The registry's mutex guards it.
//
// Invariant: departures are kept in order of epoch. One that ended in epoch E points at a record
// that stays allocated for as long as any NameHold is as old as E, and no other is ever followed.
class RegionHistory {
 public:
  using ByLayer = std::array<PlacedRegion, kLayerCount>;

  // Nothing is remembered before this call, which allocates all the memory that is needed.
  void Enable() { departures_.reserve(kCapacity); }

  // Call this as a region leaves `region.start`, in epoch `now`.
  void NoteDeparture(RegionRecord& region, Epoch now);

  // Returns the regions that held `address` at the sample, given those that hold it `now`. It
  // leaves out any that it cannot be sure of.
  ByLayer Rewind(const ByLayer& now, Address address, SampleMoment sample) const;

 private:
  // This bounds the time for which Rewind holds up writers.
  static constexpr size_t kCapacity = 4096;

  struct Departure {
    AddressRange range;
    RegionRecord* region;
    Layer layer;
    Epoch placed_in;
    Epoch left_in;
  };

  std::vector<Departure> departures_;  // A ring, once it is full.
  size_t count_ = 0;                   // Of all the departures that were ever noted.
  // For each layer, the epoch of the latest departure that the ring has overwritten.
  std::array<Epoch, kLayerCount> forgotten_up_to_{};
};

}  // namespace vmp::internal
