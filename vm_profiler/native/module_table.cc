#include "vm_profiler/native/module_table.h"

#include <algorithm>

#include "codemap/internal/registry.h"
#include "vm_profiler/native/module_loading.h"
#include "vm_profiler/native_modules.h"
#include "vm_profiler/platform/signal_return.h"

namespace vmp {
namespace internal {

ModuleTable::~ModuleTable() {
  for (const auto& [id, module] : loaded_) (void)map_.Remove(id);
  if (signal_trampoline_) (void)map_.Remove(*signal_trampoline_);
}

ModuleTable::Modules::const_iterator ModuleTable::FindImage(const Modules& modules,
                                                            const LoadedImage& image) {
  return std::ranges::find_if(modules, [&image](const auto& entry) {
    const Module& module = *entry.second;
    return module.code == image.code && module.path == image.path &&
           std::ranges::equal(module.build_id, image.build_id);
  });
}

// A library may have been closed and opened again, with another in its place in between. That takes
// two loads which left no new image, and it puts the library at the end of the loader's list.
std::set<RegionId> ModuleTable::FindMaybeReloaded() const {
  std::vector<RegionId> known;
  uint64_t arrival_count = 0;
  const LoaderCounts counts = ForEachLoadedImage([&](const LoadedImage& image) {
    if (const auto found = FindImage(loaded_, image); found != loaded_.end()) {
      known.push_back(found->first);
    } else {
      ++arrival_count;
    }
  });
  std::set<RegionId> suspects;
  for (uint64_t loads = counts.loads - seen_.loads; loads >= arrival_count + 2 && !known.empty();
       --loads) {
    if (known.back() > last_from_start_) suspects.insert(known.back());
    known.pop_back();
  }
  return suspects;
}

// It may lie within a module, and so has to override that.
void ModuleTable::AddSignalTrampoline() {
  std::optional<Region> region = FindSignalTrampoline();
  if (!region) return;
  const Result<RegionId> id = CodeMapAccess::Of(map_).Add(Layer::kOverride, std::move(*region));
  if (id.ok()) signal_trampoline_ = id.value();
}

std::vector<RegionId> ModuleTable::Refresh() {
  const std::lock_guard lock(mutex_);
  std::erase_if(unloaded_, [this](const auto& entry) { return !map_.Describe({entry.first}); });
  if (CountLoads() == seen_) return {};

  if (!signal_trampoline_) AddSignalTrampoline();
  const std::set<RegionId> maybe_reloaded = FindMaybeReloaded();
  Modules gone = std::exchange(loaded_, {});
  std::vector<ModuleLoader> arrivals;
  const LoaderCounts counts = ForEachLoadedImage([&](const LoadedImage& image) {
    const auto known = FindImage(gone, image);
    if (known == gone.end() || maybe_reloaded.contains(known->first)) {
      arrivals.emplace_back(image);
    } else {
      loaded_.insert(gone.extract(known));
    }
  });
  const bool some_came_and_went = counts.loads - seen_.loads > arrivals.size();

  for (const auto& [id, module] : gone) (void)map_.Remove(id);
  for (ModuleLoader& arrival : arrivals) {
    auto [module, rules] = std::move(arrival).Finish();
    const Result<RegionId> id = CodeMapAccess::Of(map_).Add(
        Layer::kNative,
        {module->code, {std::string(FileName(module->path)), module->path}, Tier::kNative, rules});
    if (id.ok()) loaded_.emplace(id.value(), std::move(module));
  }

  seen_ = counts;  // Only now, so that the next call tries again if memory ran out.
  if (last_from_start_ == RegionId::kNone && !loaded_.empty())
    last_from_start_ = loaded_.rbegin()->first;

  std::vector<RegionId> mistakable;
  for (const auto& [id, module] : gone) {
    const auto overlaps = [code = module->code](const auto& entry) {
      return entry.second->code.Overlaps(code);
    };
    if (some_came_and_went || std::ranges::any_of(loaded_, overlaps)) mistakable.push_back(id);
  }
  unloaded_.merge(gone);
  return mistakable;
}

std::shared_ptr<const Module> ModuleTable::Find(RegionId id) {
  const std::lock_guard lock(mutex_);
  for (const Modules* modules : {&loaded_, &unloaded_}) {
    if (const auto found = modules->find(id); found != modules->end()) return found->second;
  }
  return nullptr;
}

}  // namespace internal

NativeModules::NativeModules(CodeMap& map) : table_(std::make_unique<internal::ModuleTable>(map)) {
  Refresh();
}

NativeModules::~NativeModules() = default;

void NativeModules::Refresh() { table_->Refresh(); }

}  // namespace vmp
