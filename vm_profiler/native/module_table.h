#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "codemap/code_map.h"
#include "codemap/internal/process.h"
#include "vm_profiler/native/module.h"
#include "vm_profiler/platform/loader.h"

namespace vmp::internal {

// The implementation of NativeModules. Any thread, but no signal handler.
class ModuleTable {
 public:
  explicit ModuleTable(CodeMap& map) : map_(map) {}
  ModuleTable(const ModuleTable&) = delete;
  ModuleTable& operator=(const ModuleTable&) = delete;
  ~ModuleTable();

  // Returns the regions of unloaded modules whose addresses other code may have used since. Until
  // this call, a walk took such code for the old module.
  std::vector<RegionId> Refresh();

  // Null if the region is not a module. An unloaded one stays for as long as the code map can
  // describe it.
  std::shared_ptr<const Module> Find(RegionId id);

 private:
  using Modules = std::map<RegionId, std::shared_ptr<const Module>>;

  static Modules::const_iterator FindImage(const Modules& modules, const LoadedImage& image);
  std::set<RegionId> FindMaybeReloaded() const;
  void AddSignalTrampoline();

  CodeMap& map_;
  // Modules up to this one were there at the first look, and are taken not to come and go.
  RegionId last_from_start_ = RegionId::kNone;
  std::optional<RegionId> signal_trampoline_;
  LoaderCounts seen_;
  Modules loaded_;
  Modules unloaded_;
  ForkSafeMutex mutex_{ForkSafeMutex::Rank::kNativeModules};
};

}  // namespace vmp::internal
