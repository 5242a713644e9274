#pragma once

#include "codemap/code_map.h"
#include "vm_profiler/native/module_table.h"

namespace vmp::internal {

// The process's code map, and what keeps its native layer.
struct ProcessCode {
  // Never destroyed, so that a program may exit while it is being sampled.
  static ProcessCode& Get() {
    static auto* const instance = new ProcessCode;
    return *instance;
  }

  CodeMap map;
  ModuleTable modules{map};
};

}  // namespace vmp::internal
