// Part of the LLVM adapter's implementation.
#pragma once

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "vm_profiler/profiler.h"

namespace vmp::internal::orc {

// Regions in the process's code map, grouped by the key under which LLVM will free their code. Any
// thread may call any method, as LLVM compiles and links on several.
template <typename Key>
class OwnedRegions {
 public:
  OwnedRegions() = default;
  OwnedRegions(const OwnedRegions&) = delete;
  OwnedRegions& operator=(const OwnedRegions&) = delete;
  ~OwnedRegions() {
    while (!ids_.empty()) Remove(ids_.begin()->first);
  }

  // A region that the map rejects is left out, so that the profiler never fails a compilation.
  void Add(Key key, std::vector<Region> regions) {
    for (Region& region : regions) {
      const Result<RegionId> id = ProcessCodeMap().Add(std::move(region));
      const std::lock_guard lock(mutex_);
      if (id.ok()) ids_.emplace(key, id.value());
    }
  }

  void Remove(Key key) {
    for (const RegionId id : Take(key)) (void)ProcessCodeMap().Remove(id);
  }

  void Transfer(Key from, Key to) {
    const std::vector<RegionId> taken = Take(from);
    const std::lock_guard lock(mutex_);
    for (const RegionId id : taken) ids_.emplace(to, id);
  }

 private:
  std::vector<RegionId> Take(Key key) {
    const std::lock_guard lock(mutex_);
    const auto [first, end] = ids_.equal_range(key);
    std::vector<RegionId> taken;
    for (auto next = first; next != end; ++next) taken.push_back(next->second);
    ids_.erase(first, end);
    return taken;
  }

  std::mutex mutex_;
  std::multimap<Key, RegionId> ids_;
};

}  // namespace vmp::internal::orc
