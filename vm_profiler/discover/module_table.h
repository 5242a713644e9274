#pragma once

#include <map>
#include <memory>
#include <set>

#include "codemap/code_map.h"
#include "vm_profiler/base/locks.h"
#include "vm_profiler/discover/ambiguous_regions.h"
#include "vm_profiler/images/image.h"

namespace vmp::internal {

// Keeps a code map's native layer in step with a target's images. Any thread may call it, but no
// signal handler.
//
// Invariant: the members change only with both mutexes held, so either is enough to read them.
// Files are opened and parsed under `refresh_mutex_` alone, which Find and `fork` do not wait for.
class ModuleTable {
 public:
  enum class Import : uint8_t {
    kAllAtOnce,
    kOnDemand,  // Each image is added with its rules pending.
  };

  ModuleTable(Target& target, CodeMap& map, Import import)
      : target_(target), map_(map), import_(import) {}
  ModuleTable(const ModuleTable&) = delete;
  ModuleTable& operator=(const ModuleTable&) = delete;
  ~ModuleTable();

  // Catches up with the images that have been loaded and unloaded. The first half may wait for the
  // dynamic loader, so its caller must hold no lock. It gives nothing if there is no news.
  std::optional<ImageList> ListIfChanged();
  void Refresh(std::optional<ImageList> list);
  void Refresh() { Refresh(ListIfChanged()); }
  AmbiguousRegions ambiguous_regions();

  // Returns null if the region is not an image. An unloaded one is found for as long as the code
  // map can describe it.
  std::shared_ptr<const Image> Find(RegionId id);

 private:
  using Images = std::map<RegionId, std::shared_ptr<const Image>>;
  struct Arrival {
    std::shared_ptr<const Image> image;
    std::optional<UnwindTable> rules;  // None if they are to be pending.
  };
  struct Changes {
    LoaderCounts counts;
    nanoseconds listed_at{};
    std::set<RegionId> gone;
    std::vector<Arrival> arrivals;
  };

  Changes FindChanges(ImageList list);
  void Apply(Changes changes);
  Result<RegionId> AddToMap(const Arrival& arrival);
  void AddSignalTrampoline(const ImageList& list);
  void ForgetWhatNoSampleCanName();
  void StartOver();

  Target& target_;
  CodeMap& map_;
  const Import import_;

  // The images up to this one were there at the first look, and are taken not to come and go.
  RegionId last_from_start_ = RegionId::kNone;
  std::optional<RegionId> signal_trampoline_;
  std::optional<LoaderCounts> seen_;  // None before the first look.
  nanoseconds seen_at_{};
  Images loaded_;
  Images unloaded_;
  AmbiguousRegions ambiguous_;
  SlowWorkMutex refresh_mutex_{LockRank::kModuleRefresh};
  QuickMutex mutex_{LockRank::kModules, [this](bool was_held) {
                      if (was_held) StartOver();
                    }};
};

}  // namespace vmp::internal
