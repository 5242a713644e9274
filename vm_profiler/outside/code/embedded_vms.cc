#include "vm_profiler/outside/code/embedded_vms.h"

#include <algorithm>

#include "vm_profiler/images/image.h"

namespace vmp::internal {

void EmbeddedVms::Refresh(const std::function<void(std::string)>& complain) {
  const auto complain_of_release = [&complain](const std::string& path) {
    complain(path +
             " has another release of vm_profiler in it, so its script frames do not show. Use the "
             "vmp of that release, or link it against this one");
  };
  if (const LoaderCounts counts = target_.CountLoads(); std::exchange(seen_, counts) != counts) {
    for (const LoadedImage& image : target_.ListImages().images) {
      if (!searched_images_.emplace(image.bias, image.path).second) continue;
      const AddressRange section = FindSectionInMemory(image, kDescriptorSection);
      if (section.size == sizeof(Descriptor)) {
        copies_.push_back({section.start, image.path});
      } else if (section.size != 0) {
        complain_of_release(image.path);
      }
    }
  }

  copies_.remove_if([&](Copy& copy) {
    // The loader may not have mapped the library's data yet.
    const auto descriptor = ReadValue<Descriptor>(target_, copy.address);
    if (!descriptor || descriptor->magic != Descriptor::kMagic) return false;
    if (descriptor->version != Descriptor::kVersion) {
      complain_of_release(copy.path);
      return true;
    }
    copy.descriptor = descriptor;
    if (!copy.code_map && descriptor->code_map != 0)
      copy.code_map.emplace(target_, Address(descriptor->code_map), map_);
    return false;
  });
}

bool EmbeddedVms::is_any_in_use() const {
  return std::ranges::any_of(copies_, [](const Copy& copy) {
    return !copy.descriptor || copy.code_map || copy.descriptor->thread_offset != 0;
  });
}

std::vector<Address> EmbeddedVms::ChainTables() const {
  std::vector<Address> tables;
  for (const Copy& copy : copies_) {
    if (copy.descriptor && copy.descriptor->frame_chains != 0)
      tables.emplace_back(copy.descriptor->frame_chains);
  }
  return tables;
}

Address EmbeddedVms::StacksOfThread(Address thread_pointer) const {
  for (const Copy& copy : copies_) {
    if (!copy.descriptor || copy.descriptor->thread_offset == 0) continue;
    const Address thread = FindPublishedThread(
        thread_pointer, copy.descriptor->thread_offset,
        [this](Address word) { return ReadValue<Address>(target_, word).value_or(Address()); });
    if (ReadValue<Address>(target_, thread + offsetof(PublishedThread, self)) == thread)
      return thread + offsetof(PublishedThread, stacks);
  }
  return {};
}

void EmbeddedVms::ForgetWhatHasChanged() {
  for (Copy& copy : copies_) {
    if (copy.code_map) copy.code_map->ForgetWhatHasChanged();
  }
}

bool EmbeddedVms::Fetch(Address address) {
  return std::ranges::all_of(
      copies_, [address](Copy& copy) { return !copy.code_map || copy.code_map->Fetch(address); });
}

}  // namespace vmp::internal
