#include "codemap/internal/region_history.h"

namespace vmp::internal {
namespace {

// A VM registers code before it runs. Libraries and listings are found afterwards, so in their
// layers a region that was added after a sample may well be the code that was sampled.
bool MayBeFoundAfterItRan(Layer layer, SampleMoment sample) {
  return layer == Layer::kListed || (layer == Layer::kNative && sample.may_be_in_unseen_image);
}

// The regions of one layer that have held an address at some time since a sample.
struct Owners {
  void Add(PlacedRegion owner, bool was_placed_before_sample) {
    if (was_placed_before_sample) {
      at_sample = owner;
    } else {
      later = owner;
      ++later_count;
    }
  }

  PlacedRegion at_sample;
  PlacedRegion later;
  size_t later_count = 0;
};

}  // namespace

void RegionHistory::NoteDeparture(RegionRecord& region, Epoch now) {
  if (departures_.capacity() == 0) return;
  const Departure departure{
      {region.start, region.size}, &region, region.layer, region.placed_in, now};
  if (count_ < kCapacity) {
    departures_.push_back(departure);
  } else {
    Departure& oldest = departures_[count_ % kCapacity];
    forgotten_up_to_[Raw(oldest.layer)] = oldest.left_in;
    oldest = departure;
  }
  ++count_;
}

RegionHistory::ByLayer RegionHistory::Rewind(const ByLayer& now, Address address,
                                             SampleMoment sample) const {
  const Epoch then = sample.epoch;
  std::array<Owners, kLayerCount> owners;
  for (const PlacedRegion& placed : now) {
    if (placed.Contains(address))
      owners[Raw(placed.region->layer)].Add(placed, placed.region->placed_in < then);
  }
  for (size_t age = 1; age <= departures_.size(); ++age) {
    const Departure& gone = departures_[(count_ - age) % kCapacity];
    if (gone.left_in < then) break;
    if (gone.range.Contains(address))
      owners[Raw(gone.layer)].Add({gone.range.start, gone.region}, gone.placed_in < then);
  }

  ByLayer found;
  bool may_lack_a_region = false;
  for (size_t i = 0; i < kLayerCount; ++i) {
    const auto layer = static_cast<Layer>(i);
    // An arena's rule is only for code that has no other, and a forgotten region may have had one.
    if (layer == Layer::kArena && may_lack_a_region) break;
    found[i] = owners[i].at_sample;
    if (found[i].region != nullptr) continue;
    const bool may_be_later = MayBeFoundAfterItRan(layer, sample);
    if (forgotten_up_to_[i] >= then || (may_be_later && owners[i].later_count > 1)) {
      may_lack_a_region = true;
    } else if (may_be_later) {
      found[i] = owners[i].later;
    }
  }
  return found;
}

}  // namespace vmp::internal
