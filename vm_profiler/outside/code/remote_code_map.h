#pragma once

#include <map>

#include "vm_profiler/outside/code/region_reader.h"

namespace vmp::internal {

// Copies regions from the code map of a running process to a map of ours, as walks ask for them.
// The process's other threads go on changing its map meanwhile. One thread at a time.
class RemoteCodeMap {
 public:
  // `published` is the address of the process's PublishedCodeMap.
  RemoteCodeMap(const MemoryReader& process, Address published, CodeMap& copy)
      : process_(process), published_(published), copy_(copy) {}

  // Drops the copies of whatever has changed. Call it once a thread has stopped, and before walking
  // that. Any later change cannot be to code that the thread has frames in.
  void ForgetWhatHasChanged();
  // Sees to it that our map has what the process's has at `address`. Returns false if that could
  // not be read, in which case a walk through the address must not be believed.
  bool Fetch(Address address);

 private:
  struct Copied {
    size_t size;
    RegionId id;  // In our map.
    Address alias_of;
  };
  using CopiedByStart = std::map<Address, Copied>;
  struct Lookup {
    bool is_readable = false;
    std::optional<ForeignRegion> region;
  };

  std::optional<uint64_t> ReadChangeCount() const;
  void Forget(AddressRange range);
  std::optional<Address> FetchFromEachLayer(Address address);
  Lookup LookUpSoundly(Layer layer, Address address) const;
  Lookup LookUp(Layer layer, Address address) const;

  const MemoryReader& process_;
  const Address published_;
  CodeMap& copy_;
  uint64_t changes_seen_ = 0;
  std::array<CopiedByStart, kLayerCount> copied_;
  // The addresses for which our map is up to date. Each has the address that an alias leads it to,
  // or zero.
  std::map<Address, Address> fetched_;
};

}  // namespace vmp::internal
