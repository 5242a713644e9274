// What allocating and freeing threads tell the collector.
#pragma once

#include <atomic>
#include <boost/intrusive/set_hook.hpp>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <utility>

#include "vm_profiler/alloc/hook_support.h"
#include "vm_profiler/platform/threads.h"
#include "vm_profiler/profile/recording.h"

namespace vmp::internal {

// Events come from malloc, since new could run the host's handler or throw.
struct FreeMemory {
  void operator()(void* memory) const { std::free(memory); }
};
template <typename T>
using MallocPtr = std::unique_ptr<T, FreeMemory>;

// Null if there is no memory. The extra bytes follow the object.
template <typename T>
MallocPtr<T> TryMake(size_t extra_bytes = 0) {
  void* memory = std::malloc(sizeof(T) + extra_bytes);
  return MallocPtr<T>(memory != nullptr ? new (memory) T : nullptr);
}

struct HeapEvent {
  enum class Kind : uint8_t { kAllocation, kFree };

  HeapEvent* next = nullptr;
  Kind kind = Kind::kFree;
  Profile::Heap heap = Profile::Heap::kNative;
  AllocationId id{};
  nanoseconds time{};  // Monotonic.
  int64_t estimated_bytes = 0;
};

// The views point into its extra bytes.
struct AllocationEvent : HeapEvent {
  size_t size = 0;
  double count = 0;
  ThreadId thread{};
  uint64_t thread_serial = 0;
  SystemThreadName thread_name{};
  WalkEnd end = WalkEnd::kRoot;
  bool complete = false;
  std::span<const SampledFrame> frames;
  std::span<const char> packed_labels;
  std::span<const char> type;
};

// Events that a consumer has taken, oldest first.
class HeapEvents {
 public:
  explicit HeapEvents(HeapEvent* newest_first) {
    while (newest_first != nullptr) {
      HeapEvent* event = std::exchange(newest_first, newest_first->next);
      event->next = std::exchange(oldest_, event);
    }
  }
  HeapEvents(const HeapEvents&) = delete;
  HeapEvents& operator=(const HeapEvents&) = delete;
  ~HeapEvents() {
    while (Pop() != nullptr) {
    }
  }

  // Null after the last.
  MallocPtr<HeapEvent> Pop() {
    return MallocPtr<HeapEvent>(oldest_ != nullptr ? std::exchange(oldest_, oldest_->next)
                                                   : nullptr);
  }

 private:
  HeapEvent* oldest_ = nullptr;
};

// Lock-free, for any number of producers and one consumer.
//
// Invariant: the consumer only ever takes the whole list, so a producer's compare-and-swap cannot
// be fooled by a head that went and came back. A block's allocation is pushed before the program
// gets its address, and so before its free.
class HeapEventQueue {
 public:
  HeapEventQueue() = default;
  HeapEventQueue(const HeapEventQueue&) = delete;
  HeapEventQueue& operator=(const HeapEventQueue&) = delete;
  ~HeapEventQueue() { TakeAll(); }

  void Push(MallocPtr<HeapEvent> owned, size_t bytes) {
    backlog_bytes_ += bytes;
    HeapEvent* event = owned.release();
    event->next = newest_.load(std::memory_order_relaxed);
    while (!newest_.compare_exchange_weak(event->next, event)) {
    }
  }
  // Roughly.
  size_t backlog_bytes() const { return backlog_bytes_.load(std::memory_order_relaxed); }

  HeapEvents TakeAll() {
    backlog_bytes_ = 0;
    return HeapEvents(newest_.exchange(nullptr));
  }

 private:
  std::atomic<HeapEvent*> newest_{nullptr};
  std::atomic<size_t> backlog_bytes_{0};
};

}  // namespace vmp::internal

// A sampled block's entry in a LiveTable. It then becomes the event for its free, which therefore
// needs no memory and is never lost.
struct vmp::hook_support::LiveBlock : internal::HeapEvent {
  Address address;
  boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>
      hook;
};
