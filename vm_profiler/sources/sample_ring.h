#pragma once

#include <boost/lockfree/spsc_queue.hpp>
#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "vm_profiler/sources/packed_labels.h"
#include "vm_profiler/walk/deferred_walk.h"
#include "vm_profiler/walk/sampled_frame.h"

namespace vmp::internal {

// The most that a sample carries of its stack, together with the thread's records.
inline constexpr size_t kLargestStackCopy = size_t{64} << 10;

struct SampleFacts {
  std::chrono::nanoseconds time{};  // Monotonic.
  std::chrono::nanoseconds weight{};
  std::chrono::nanoseconds cpu_time{};  // How much of the weight the thread spent running.
  // For a sample whose walk is suspended, finishing the walk gives these two.
  WalkEnd end = WalkEnd::kRoot;
  bool complete = false;
  bool is_kernel_time = false;  // The stack is that of whoever called the kernel.
};

// A sample as it comes out of a ring. It has room for any sample, so taking one allocates nothing.
struct TakenSample {
  explicit TakenSample(size_t max_depth);

  SampleFacts facts;
  std::vector<SampledFrame> frames;  // Leaf first, as far as the source has walked.
  std::vector<char> packed_labels;
  std::optional<SuspendedWalk> rest;
  StackCopy copy;  // Goes with `rest`, and views `copy_buffer`.
  std::unique_ptr<std::array<uint8_t, kLargestStackCopy>> copy_buffer;
};

// Carries samples of any length from one thread's source to the collector. Stack copies have a
// queue of their own, so that they can never crowd out samples.
//
// Invariant: there is one producer and one consumer. A sample enters its queue in a single push,
// after a check that all of it fits, and after its copy has entered the other. So the consumer
// only ever sees whole samples.
class SampleRing {
 public:
  // The ring holds at least one sample of `max_depth` frames.
  SampleRing(size_t bytes, size_t max_depth);

  // These are for the producer, and are async-signal-safe.
  //
  // The most that the bytes and the records of the next sample's copy may add up to.
  size_t room_for_copy() const;
  // Leaves out replaced frames, and fails if the ring is full. `rest` and `copy` go together, and
  // are null if the walk is finished. `labels_from` may be null.
  bool Push(const SampleFacts& facts, std::span<const Frame> frames,
            const ThreadStacks* labels_from, SuspendedWalk* rest = nullptr,
            const StackCopy* copy = nullptr);
  bool is_half_full() const;

  // These are for the consumer. Sizes are in the ring's own units, and end between samples.
  size_t readable_size() const { return samples_.read_available(); }
  // These two are about the oldest sample, of which there must be one. Pop returns its size.
  std::chrono::nanoseconds next_time() const {
    static_assert(offsetof(Header, time) == 0);
    return std::chrono::nanoseconds(samples_.front().words[0]);
  }
  size_t Pop(TakenSample& sample);

 private:
  struct Header {
    std::chrono::nanoseconds time, weight, cpu_time;
    uint32_t frame_count : 24;
    uint32_t label_cells : 8;
    WalkEnd end;
    bool complete;
    bool is_kernel_time;
    bool has_copy;
  };
  // In the queue of copies, this is followed by the SuspendedWalk, the bytes and the records.
  struct CopyHeader {
    Address start;
    size_t byte_count;
    size_t record_count;
  };
  // This has no constructor, so the queue's pages stay untouched until they are used.
  struct Cell {
    std::array<uint64_t, 2> words;
  };
  static constexpr size_t kHeaderCells = (sizeof(Header) + sizeof(Cell) - 1) / sizeof(Cell);
  static constexpr size_t kMaxLabelCells = kMaxPackedLabelsSize / sizeof(Cell);
  static constexpr size_t kCopyQueueBytes = 4 * kLargestStackCopy;
  static_assert(sizeof(SampledFrame) == sizeof(Cell));

  void PushCopy(const SuspendedWalk& rest, const StackCopy& copy);
  void PopCopy(TakenSample& sample);

  size_t capacity_;
  boost::lockfree::spsc_queue<Cell> samples_;
  boost::lockfree::spsc_queue<uint8_t> copies_{kCopyQueueBytes};
  // Where the producer puts a sample together, since that is too large for the signal stack.
  std::vector<Cell> staged_;
};

}  // namespace vmp::internal
