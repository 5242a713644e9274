#pragma once

#include <memory>
#include <vector>

#include "codemap/unwind_table.h"
#include "vm_profiler/native/module.h"
#include "vm_profiler/platform/loader.h"

namespace vmp::internal {

// The file of another process's module. Empty if it is gone, or has another build id.
Mapping OpenModuleFile(const std::string& path, std::span<const uint8_t> build_id);

// Reads a module in two stages, so that the slow one does not hold up the host's dlopen.
class ModuleLoader {
 public:
  // Copies what it needs, within the loader's callback.
  explicit ModuleLoader(const LoadedImage& image);

  struct Loaded {
    std::shared_ptr<const Module> module;
    UnwindTable rules;
  };
  Loaded Finish() &&;

 private:
  bool IsTheLoadedBuild(std::span<const uint8_t> file) const;
  UnwindTable ImportRules() const;

  Module module_;
  std::string path_to_open_;
  std::vector<uint8_t> eh_frame_;
  Address eh_frame_address_;
  AddressRange loader_entry_;
};

}  // namespace vmp::internal
