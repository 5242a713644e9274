#include "vm_profiler/outside/code/gdb_jit.h"

#include <boost/container_hash/hash.hpp>

#include "vm_profiler/images/image.h"

namespace vmp::internal {

// Each copy of a JIT may have a list of its own.
void GdbJitObjects::FindLists() {
  if (const LoaderCounts counts = target_.CountLoads(); std::exchange(seen_, counts) == counts)
    return;
  for (const LoadedImage& image : target_.ListImages().images) {
    if (!searched_images_.emplace(image.bias, image.path).second) continue;
    if (const std::optional<Address> address = FindSymbolInMemory(image, "__jit_debug_descriptor"))
      lists_.push_back({*address});
  }
}

void GdbJitObjects::Read(const std::function<void(JitObject)>& take) {
  FindLists();
  for (List& list : lists_) {
    const std::optional<Descriptor> now = ReadValue<Descriptor>(target_, list.address);
    if (now && now->version == 1 && std::exchange(list.last_seen, *now) != *now)
      ReadList(list, take);
  }
}

// JITs add at the head, so the search ends at a run of known entries. That also ends a cycle.
void GdbJitObjects::ReadList(List& list, const std::function<void(JitObject)>& take) {
  constexpr int kKnownEntriesToStopAt = 8;
  constexpr size_t kMostBytesAtOnce = size_t{1} << 30;
  constexpr size_t kLeastCostOfEntry = 1024;
  std::vector<std::vector<uint8_t>> objects;
  size_t room = kMostBytesAtOnce;
  Address next = list.last_seen.first_entry;
  for (int known = 0; known < kKnownEntriesToStopAt;) {
    const std::optional<Entry> entry = ReadValue<Entry>(target_, next);
    if (!entry || std::max(entry->object.size, kLeastCostOfEntry) > room ||
        !ReadValue<uint8_t>(target_, entry->object.end() - 1))
      break;
    room -= std::max(entry->object.size, kLeastCostOfEntry);
    std::vector<uint8_t> bytes(entry->object.size);
    if (!target_.Read(entry->object.start, bytes)) break;
    const size_t hash = boost::hash_range(bytes.begin(), bytes.end());
    const bool is_new = std::exchange(list.entries[std::exchange(next, entry->next)], hash) != hash;
    if (is_new) objects.push_back(std::move(bytes));
    known = is_new ? 0 : known + 1;
  }
  for (; !objects.empty(); objects.pop_back()) take(ReadJitObject(std::move(objects.back())));
}

}  // namespace vmp::internal
