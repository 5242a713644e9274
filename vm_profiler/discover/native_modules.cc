#include "vm_profiler/native_modules.h"

#include "vm_profiler/discover/module_table.h"
#include "vm_profiler/target/local_target.h"

namespace vmp {

// No collector stands behind a handler of the VM's own, so all rules are imported in advance.
struct NativeModules::State {
  explicit State(CodeMap& map) : table(process, map, internal::ModuleTable::Import::kAllAtOnce) {}

  internal::LocalTarget process;
  internal::ModuleTable table;
};

NativeModules::NativeModules(CodeMap& map) : state_(std::make_unique<State>(map)) { Refresh(); }

NativeModules::~NativeModules() = default;

void NativeModules::Refresh() { state_->table.Refresh(); }

}  // namespace vmp
