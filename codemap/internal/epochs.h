#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "codemap/address.h"

namespace vmp::internal {

enum class Epoch : uint64_t { kNone = 0, kFirst = 1 };

// Tells writers when no reader can still see what they unlinked.
//
// Invariant: a reader stores its epoch before it loads any shared pointer, and a writer unlinks
// before it calls Advance. All four are sequentially consistent, so a reader either is seen by
// OldestPinned or sees the unlinking. Memory unlinked in epoch E is unreachable once
// OldestPinned() > E.
class Epochs {
 public:
  struct Slot {
    std::atomic<uintptr_t> owner{0};  // The pinning thread, or 0 while the slot is free.
    std::atomic<Epoch> epoch{Epoch::kNone};
  };
  static constexpr size_t kSlotCount = 1024;

  // Lock-free and async-signal-safe. Each pin has its own slot, so pins nest. With every slot
  // taken, the pin is null and holds back all reclamation while it lasts.
  Slot* Pin();
  void Unpin(Slot* slot);

  // These two are for one writer at a time.
  Epoch current() const { return current_.load(std::memory_order_relaxed); }
  void Advance() { current_.store(Epoch{Raw(current()) + 1}); }
  // The current epoch if nothing is pinned.
  Epoch OldestPinned() const;

  // For the child of a fork, where the other threads will never unpin.
  void DropPinsOfOtherThreads();

 private:
  std::atomic<Epoch> current_{Epoch::kFirst};
  std::atomic<size_t> slots_ever_used_{0};  // Bounds the writers' scan.
  std::atomic<size_t> pins_without_slot_{0};
  std::array<Slot, kSlotCount> slots_;
};

}  // namespace vmp::internal
