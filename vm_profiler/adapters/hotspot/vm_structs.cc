#include "vm_profiler/adapters/hotspot/vm_structs.h"

#include <dlfcn.h>

#include <algorithm>

namespace vmp::hotspot_adapter {
namespace {

// One of the tables. Exported variables give its address, its stride and each column's offset.
class Table {
 public:
  Table(void* library, const std::string& name) : library_(library), name_("gHotSpotVM" + name) {}

  // The last row has no type name.
  void ForEachRow(const auto& visit) const {
    const uintptr_t stride = Variable("EntryArrayStride");
    for (Address row(Variable("s")); row != Address() && stride != 0; row = row + stride) {
      const char* type = Get<const char*>(row, "TypeName");
      if (type == nullptr) break;
      visit(row, std::string(type));
    }
  }

  template <typename T>
  T Get(Address row, const std::string& column) const {
    const auto [entry, is_new] = offsets_.try_emplace(column);
    if (is_new) entry->second = Variable("Entry" + column + "Offset");
    return Load<T>(row + entry->second);
  }

 private:
  uintptr_t Variable(const std::string& suffix) const {
    const void* variable = dlsym(library_, (name_ + suffix).c_str());
    return variable != nullptr ? Load<uintptr_t>(Address::Of(variable)) : 0;
  }

  void* library_;
  std::string name_;
  mutable std::map<std::string, uintptr_t> offsets_;
};

}  // namespace

VmStructs::VmStructs(void* library) {
  const Table types(library, "Type");
  types.ForEachRow([&](Address row, const std::string& type) {
    sizes_[type] = types.Get<uint64_t>(row, "Size");
  });
  const Table fields(library, "Struct");
  fields.ForEachRow([&](Address row, const std::string& type) {
    // The table of types leaves most pointers out.
    const char* own_type = fields.Get<const char*>(row, "TypeString");
    const auto size = sizes_.find(own_type != nullptr ? own_type : "");
    const bool is_static = fields.Get<int32_t>(row, "IsStatic") != 0;
    fields_[type + "::" + fields.Get<const char*>(row, "FieldName")] = {
        fields.Get<uintptr_t>(row, is_static ? "Address" : "Offset"),
        size != sizes_.end() ? std::min(size->second, sizeof(Address)) : sizeof(Address)};
  });
}

std::optional<Field> VmStructs::FindIfPresent(const char* name) const {
  const auto found = fields_.find(name);
  return found != fields_.end() ? std::optional(found->second) : std::nullopt;
}

Field VmStructs::Find(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const std::optional<Field> field = FindIfPresent(name)) return *field;
  }
  if (missing_.empty()) missing_ = *names.begin();
  return {};
}

size_t VmStructs::SizeOf(const char* type) {
  if (const auto found = sizes_.find(type); found != sizes_.end()) return found->second;
  if (missing_.empty()) missing_ = type;
  return 0;
}

}  // namespace vmp::hotspot_adapter
