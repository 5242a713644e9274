// The events that allocating and freeing threads send to the collector, and the queue for them.
#pragma once

#include <atomic>
#include <boost/intrusive/set_hook.hpp>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <utility>

#include "vm_profiler/alloc/hook_support.h"
#include "vm_profiler/os/threads.h"
#include "vm_profiler/profile/recording.h"

namespace vmp::internal {

// Events are allocated with malloc, since `new` could throw or run the host's new-handler.
struct FreeMemory {
  void operator()(void* memory) const { std::free(memory); }
};
template <typename T>
using MallocPtr = std::unique_ptr<T, FreeMemory>;

// Allocates a T that is followed by `extra_bytes` of storage. Returns null if there is no memory.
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
  nanoseconds time{};  // On the monotonic clock.
  int64_t estimated_bytes = 0;
};

// A sampled allocation. Its spans point into the extra bytes that TryMake put after it.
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

// A lock-free queue for any number of producers and one consumer.
//
// Invariant: the consumer only ever takes the whole list, so a producer's compare-and-swap has no
// ABA problem. A block's allocation is pushed before the program gets its address, so it always
// comes before the block's free.
class HeapEventQueue {
 public:
  HeapEventQueue() = default;
  HeapEventQueue(const HeapEventQueue&) = delete;
  HeapEventQueue& operator=(const HeapEventQueue&) = delete;
  ~HeapEventQueue() {
    TakeIn();
    while (Pop(nanoseconds::max()) != nullptr) {
    }
  }

  void Push(MallocPtr<HeapEvent> owned, size_t bytes) {
    backlog_bytes_ += bytes;
    HeapEvent* event = owned.release();
    event->next = newest_.load(std::memory_order_relaxed);
    while (!newest_.compare_exchange_weak(event->next, event)) {
    }
  }
  // The count is approximate, since it does not change atomically with the list.
  size_t backlog_bytes() const { return backlog_bytes_.load(std::memory_order_relaxed); }

  // These two are for the consumer. Pop gives only the events that were pushed before the last
  // TakeIn, oldest first. It returns null if none is left, or if the next is from after `time`.
  void TakeIn() {
    backlog_bytes_ = 0;
    HeapEvent** end = &oldest_taken_;
    while (*end != nullptr) end = &(*end)->next;
    for (HeapEvent* newest = newest_.exchange(nullptr); newest != nullptr;) {
      HeapEvent* event = std::exchange(newest, newest->next);
      event->next = std::exchange(*end, event);
    }
  }
  MallocPtr<HeapEvent> Pop(nanoseconds time) {
    if (oldest_taken_ == nullptr || oldest_taken_->time > time) return nullptr;
    return MallocPtr<HeapEvent>(std::exchange(oldest_taken_, oldest_taken_->next));
  }

 private:
  HeapEvent* oldest_taken_ = nullptr;
  std::atomic<HeapEvent*> newest_{nullptr};
  std::atomic<size_t> backlog_bytes_{0};
};

}  // namespace vmp::internal

// A sampled block's entry in a LiveTable. When the block is freed, the entry itself becomes the
// event, so recording a free needs no memory and cannot fail.
struct vmp::hook_support::LiveBlock : internal::HeapEvent {
  Address address;
  boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>
      hook;
};
