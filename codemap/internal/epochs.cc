#include "codemap/internal/epochs.h"

#include <algorithm>

#include "codemap/os/process.h"

namespace vmp::internal {

Epochs::Slot* Epochs::Pin() {
  const uintptr_t thread = ThisThreadToken();
  for (size_t i = 0; i < kSlotCount; ++i) {
    Slot& slot = slots_[i];
    uintptr_t owner = slot.owner.load(std::memory_order_relaxed);
    if (owner != 0 || !slot.owner.compare_exchange_strong(owner, thread)) continue;
    size_t used = slots_ever_used_.load();
    while (used <= i && !slots_ever_used_.compare_exchange_weak(used, i + 1)) {
    }
    slot.epoch.store(current_.load());
    return &slot;
  }
  pins_without_slot_.fetch_add(1);
  return nullptr;
}

void Epochs::Unpin(Slot* slot) {
  if (slot == nullptr) {
    pins_without_slot_.fetch_sub(1);
    return;
  }
  slot->epoch.store(Epoch::kNone, std::memory_order_release);
  slot->owner.store(0, std::memory_order_release);
}

Epoch Epochs::OldestPinned() const {
  Epoch oldest = current_.load();
  if (pins_without_slot_.load() != 0) return Epoch::kFirst;
  const size_t used = slots_ever_used_.load();
  for (size_t i = 0; i < used; ++i) {
    if (const Epoch pinned = slots_[i].epoch.load(); pinned != Epoch::kNone) {
      oldest = std::min(oldest, pinned);
    }
  }
  return oldest;
}

void Epochs::DropPinsOfOtherThreads() {
  for (Slot& slot : slots_) {
    const uintptr_t owner = slot.owner.load();
    if (owner != 0 && owner != ThisThreadToken()) Unpin(&slot);
  }
}

}  // namespace vmp::internal
