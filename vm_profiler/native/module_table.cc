#include "vm_profiler/native/module_table.h"

#include <algorithm>

#include "codemap/internal/registry.h"
#include "vm_profiler/native/module_loading.h"
#include "vm_profiler/native_modules.h"

namespace vmp {
namespace internal {

ModuleTable::~ModuleTable() {
  for (const auto& [id, module] : loaded_) (void)map_.Remove(id);
}

std::vector<RegionId> ModuleTable::Refresh() {
  const std::lock_guard lock(mutex_);
  std::erase_if(unloaded_, [this](const auto& entry) { return !map_.Describe({entry.first}); });
  if (CountLoads() == seen_) return {};

  Modules gone = std::exchange(loaded_, {});
  std::vector<ModuleLoader> arrivals;
  const LoaderCounts counts = ForEachLoadedImage([&](const LoadedImage& image) {
    const auto known = std::ranges::find_if(gone, [&image](const auto& entry) {
      const Module& module = *entry.second;
      return module.code == image.code && module.path == image.path &&
             std::ranges::equal(module.build_id, image.build_id);
    });
    if (known == gone.end()) {
      arrivals.emplace_back(image);
    } else {
      loaded_.insert(gone.extract(known));
    }
  });
  const bool some_came_and_went = counts.loads - seen_.loads > arrivals.size();
  seen_ = counts;

  for (const auto& [id, module] : gone) (void)map_.Remove(id);
  for (ModuleLoader& arrival : arrivals) {
    auto [module, rules] = std::move(arrival).Finish();
    const Result<RegionId> id = CodeMapAccess::Of(map_).Add(
        Layer::kNative,
        {module->code, {std::string(FileName(module->path)), module->path}, Tier::kNative, rules});
    if (id.ok()) loaded_.emplace(id.value(), std::move(module));
  }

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
