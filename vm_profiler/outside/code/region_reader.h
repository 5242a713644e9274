#pragma once

#include <map>

#include "codemap/internal/registry.h"
#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

// A region of another process's code map.
struct ForeignRegion {
  // Fails if the region breaks one of a code map's rules.
  Result<RegionId> AddTo(CodeMap& map) &&;

  RegionId id{};  // In its own map.
  Layer layer = Layer::kRegion;
  Address alias_of;
  Region region;
};

// The layers that a VM fills. `vmp` finds native images and listings for itself.
inline constexpr std::array kVmLayers = {Layer::kOverride, Layer::kRegion, Layer::kEhFrame,
                                         Layer::kArena};

// Reads the region whose record is at `record`, and that starts at `start`. The memory may hold
// anything, and may change meanwhile. Returns nothing if it does not make sense.
std::optional<ForeignRegion> ReadRegion(const MemoryReader& memory, Address record, Address start);

// Reads the segments that come with a kRegionAdded event.
class SegmentReader final : public MemoryReader {
 public:
  explicit SegmentReader(std::string_view segments);
  bool Read(Address from, std::span<uint8_t> to) const override;

 private:
  std::map<Address, std::span<const uint8_t>> segments_;
};

}  // namespace vmp::internal
