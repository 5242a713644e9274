// Part of the LLVM adapter's implementation: registers what RuntimeDyld, the older linker, loads.
#pragma once

#include <llvm/ExecutionEngine/JITEventListener.h>

#include "vm_profiler/adapters/llvm/object_regions.h"
#include "vm_profiler/adapters/llvm/owned_regions.h"

namespace vmp::internal::orc {

class RuntimeDyldListener final : public llvm::JITEventListener {
 public:
  void notifyObjectLoaded(ObjectKey key, const llvm::object::ObjectFile& object,
                          const llvm::RuntimeDyld::LoadedObjectInfo& loaded) override {
    SectionAddresses addresses;
    for (const llvm::object::SectionRef& section : object.sections()) {
      const uint64_t address = section.isText() ? loaded.getSectionLoadAddress(section) : 0;
      if (address != 0) addresses.by_index[section.getIndex()] = Address(address);
    }
    regions_.Add(key, RegionsOf(object, addresses));
  }

  void notifyFreeingObject(ObjectKey key) override { regions_.Remove(key); }

 private:
  OwnedRegions<ObjectKey> regions_;
};

}  // namespace vmp::internal::orc
