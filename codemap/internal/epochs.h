#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "codemap/address.h"

namespace vmp::internal {

enum class Epoch : uint64_t { kNone = 0, kFirst = 1 };

// Epoch-based reclamation: tells writers when no reader can still see the memory that they have
// unlinked, so that they can free it.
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

  // Pin and Unpin are lock-free and async-signal-safe. Each pin has its own slot, so pins can nest.
  // If every slot is taken, Pin returns null, and that pin blocks all reclamation until Unpin.
  Slot* Pin();
  void Unpin(Slot* slot);

  // Only one writer at a time may call current and Advance.
  Epoch current() const { return current_.load(std::memory_order_relaxed); }
  void Advance() { current_.store(Epoch{Raw(current()) + 1}); }
  // Returns the oldest epoch that a reader has pinned, or the current epoch if there is none.
  Epoch OldestPinned() const;

  // Call this in the child of a fork. The other threads do not exist there, and so would never
  // release their pins.
  void DropPinsOfOtherThreads();

 private:
  std::atomic<Epoch> current_{Epoch::kFirst};
  std::atomic<size_t> slots_ever_used_{0};  // OldestPinned scans only this many slots.
  std::atomic<size_t> pins_without_slot_{0};
  std::array<Slot, kSlotCount> slots_;
};

}  // namespace vmp::internal
