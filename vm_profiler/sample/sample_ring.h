#pragma once

#include <boost/lockfree/spsc_queue.hpp>
#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "vm_profiler/profile/recording.h"
#include "vm_profiler/sample/packed_labels.h"

namespace vmp::internal {

struct SampleHeader {
  std::chrono::nanoseconds time{};  // Monotonic.
  int64_t weight = 0;
  std::chrono::nanoseconds cpu_time{};
  uint32_t frame_count : 24 = 0;
  uint32_t label_cells : 8 = 0;
  WalkEnd end = WalkEnd::kRoot;
  bool complete = false;
};

// Carries samples of any length from one thread's handler to the collector.
//
// Invariant: there is one producer and one consumer, and a record enters the queue in a single
// push, after a check that all of it fits. So the consumer only ever sees whole records.
class SampleRing {
 public:
  // It holds at least one sample of `max_depth` frames.
  SampleRing(size_t bytes, size_t max_depth);

  // For the producer. Async-signal-safe. Leaves out replaced frames, and fails if the ring is full.
  bool Push(SampleHeader header, std::span<const Frame> frames, const ThreadStacks& labels_from);
  bool is_half_full() const { return queue_.write_available() < capacity_ / 2; }

  // For the consumer. Sizes are in the ring's own units, and end on record boundaries.
  size_t readable_size() const { return queue_.read_available(); }
  // Needs a readable record. Returns its size. It allocates nothing if the vectors have the room.
  size_t Pop(SampleHeader& header, std::vector<SampledFrame>& frames,
             std::vector<char>& packed_labels);

 private:
  // Has no constructor, so the queue's pages stay untouched until they are used.
  struct Cell {
    std::array<uint64_t, 2> words;
  };
  static constexpr size_t kHeaderCells = (sizeof(SampleHeader) + sizeof(Cell) - 1) / sizeof(Cell);
  static constexpr size_t kMaxLabelCells = kMaxPackedLabelsSize / sizeof(Cell);
  static_assert(sizeof(SampledFrame) == sizeof(Cell));

  size_t capacity_;
  boost::lockfree::spsc_queue<Cell> queue_;
  std::vector<Cell> record_;  // The producer's, since a record is too large for the signal stack.
};

}  // namespace vmp::internal
