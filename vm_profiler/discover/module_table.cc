#include "vm_profiler/discover/module_table.h"

#include <algorithm>

#include "codemap/internal/registry.h"
#include "vm_profiler/discover/signal_trampoline.h"

namespace vmp::internal {
namespace {

// With no build id, a library that was closed, rebuilt and opened again looks just as it did.
bool MayHaveBeenRebuilt(const LoadedImage& before, const LoadedImage& now) {
  if (!before.build_id.empty() || before.file->size() == 0) return false;
  return now.file != nullptr ? now.file->fingerprint() != before.file->fingerprint()
                             : !before.file->IsUnchangedAtItsPath();
}

}  // namespace

ModuleTable::~ModuleTable() {
  for (const auto& [id, image] : loaded_) (void)map_.Remove(id);
  if (signal_trampoline_) (void)map_.Remove(*signal_trampoline_);
}

std::optional<ImageList> ModuleTable::ListIfChanged() {
  const LoaderCounts counts = target_.CountLoads();
  if (const std::lock_guard lock(mutex_); counts == seen_) return std::nullopt;
  return target_.ListImages();
}

void ModuleTable::Refresh(std::optional<ImageList> list) {
  const std::lock_guard refreshing(refresh_mutex_);
  ForgetWhatNoSampleCanName();
  // Another thread may have got here first, with a newer list.
  if (!list || list->listed_at < seen_at_ || list->counts == seen_) return;
  if (!seen_ && !signal_trampoline_) AddSignalTrampoline(*list);
  Apply(FindChanges(std::move(*list)));
}

// The next refresh adds each image again, in the place of its present region.
void ModuleTable::StartOver() {
  seen_.reset();
  Abandon(loaded_);
  Abandon(unloaded_);
  Abandon(ambiguous_);
}

void ModuleTable::ForgetWhatNoSampleCanName() {
  const std::lock_guard lock(mutex_);
  std::erase_if(unloaded_, [this](const auto& entry) {
    if (map_.Describe({entry.first})) return false;
    ambiguous_.erase(entry.first);
    return true;
  });
}

// The trampoline may lie within an image, and so has to override that.
void ModuleTable::AddSignalTrampoline(const ImageList& list) {
  std::optional<Region> region = FindSignalTrampoline(target_, list.images);
  if (!region) return;
  const std::lock_guard lock(mutex_);
  const Result<RegionId> id = map_.AddOverride(std::move(*region));
  if (id.ok()) signal_trampoline_ = id.value();
}

ModuleTable::Changes ModuleTable::FindChanges(ImageList list) {
  Changes changes{list.counts, list.listed_at};
  const bool has_unloaded_any = seen_ && seen_->unloads != list.counts.unloads;

  std::map<Address, RegionId> by_start;
  for (const auto& [id, image] : loaded_) {
    by_start[image->loaded().code.start] = id;
    changes.gone.insert(id);
  }
  std::vector<LoadedImage*> new_images;
  std::vector<std::pair<RegionId, LoadedImage*>> known;
  for (LoadedImage& image : list.images) {
    const auto found = by_start.find(image.code.start);
    const LoadedImage* old =
        found != by_start.end() ? &loaded_.at(found->second)->loaded() : nullptr;
    if (old != nullptr && old->IsSameLoad(image) &&
        !(has_unloaded_any && MayHaveBeenRebuilt(*old, image))) {
      known.emplace_back(found->second, &image);
      changes.gone.erase(found->second);
    } else {
      new_images.push_back(&image);
    }
  }

  // A library may have been closed and opened again, with another in its place in between. That
  // takes two loads which left no new image, and it puts the library at the end of the loader's
  // list. Any library that may have done so is treated as having gone and come back.
  const uint64_t fewest_loads_to_suspect = new_images.size() + 2;
  for (uint64_t loads = list.counts.loads - seen_.value_or(LoaderCounts()).loads;
       loads >= fewest_loads_to_suspect && !known.empty(); --loads, known.pop_back()) {
    if (known.back().first <= last_from_start_) continue;
    changes.gone.insert(known.back().first);
    new_images.push_back(known.back().second);
  }

  for (LoadedImage* loaded : new_images) {
    Arrival arrival{OpenImage(target_, std::move(*loaded))};
    if (import_ == Import::kAllAtOnce) arrival.rules = arrival.image->ImportAllRules();
    changes.arrivals.push_back(std::move(arrival));
  }
  return changes;
}

void ModuleTable::Apply(Changes changes) {
  const std::lock_guard lock(mutex_);
  // An image that was never seen may have lain anywhere, and have been sampled there.
  const bool missed_an_image =
      seen_ && changes.counts.unloads - seen_->unloads > changes.gone.size();

  for (const RegionId id : changes.gone) {
    const auto takes_its_place = [code = loaded_.at(id)->loaded().code](const Arrival& arrival) {
      return arrival.image->loaded().code.Overlaps(code);
    };
    if (missed_an_image || std::ranges::any_of(changes.arrivals, takes_its_place))
      ambiguous_[id] = {};
    (void)map_.Remove(id);
    unloaded_.insert(loaded_.extract(id));
  }
  for (const Arrival& arrival : changes.arrivals) {
    const Result<RegionId> id = AddToMap(arrival);
    if (!id.ok()) continue;
    loaded_.emplace(id.value(), arrival.image);
    if (missed_an_image) ambiguous_[id.value()] = {.until = changes.listed_at};
  }

  if (!seen_ && !loaded_.empty()) last_from_start_ = loaded_.rbegin()->first;
  seen_at_ = changes.listed_at;
  seen_ = changes.counts;  // Only now, so that the next refresh tries again if memory ran out.
}

Result<RegionId> ModuleTable::AddToMap(const Arrival& arrival) {
  const LoadedImage& loaded = arrival.image->loaded();
  Region region{loaded.code, {std::string(FileName(loaded.path)), loaded.path}, Tier::kNative};
  Registry& registry = CodeMapAccess::Of(map_);
  if (!arrival.rules) return registry.AddPending(Layer::kNative, std::move(region), arrival.image);
  region.rules = *arrival.rules;
  return registry.Add(Layer::kNative, std::move(region));
}

AmbiguousRegions ModuleTable::ambiguous_regions() {
  const std::lock_guard lock(mutex_);
  return ambiguous_;
}

std::shared_ptr<const Image> ModuleTable::Find(RegionId id) {
  const std::lock_guard lock(mutex_);
  for (const Images* images : {&loaded_, &unloaded_}) {
    if (const auto found = images->find(id); found != images->end()) return found->second;
  }
  return nullptr;
}

}  // namespace vmp::internal
