#pragma once

#include <pthread.h>

#include <array>
#include <functional>
#include <string>

#include "vm_profiler/channel/futex_word.h"
#include "vm_profiler/link/events.h"

namespace vmp::cli {

// Carries events of any size from the threads of any number of processes to `vmp`. It lies in
// shared memory. A writer may be killed or stopped at any instruction, so the ring has several
// lanes, and a writer takes whichever is free. Events are in order only within a lane.
//
// Invariant: a lane belongs to the thread whose id is in `writer`. That thread alone advances
// `written`, and only over whole chunks. The reader alone advances `read`. An event is a run of
// chunks from a first to a last, and the reader drops a run that another first chunk cuts short.
class EventRing {
 public:
  // Whether what is written is sure to stay readable. If not, zeros stand for what was unmapped.
  enum class Source : uint8_t { kMapped, kMayBeUnmapped };

  class Writer;
  class Reader;

  // The calling thread stands for the reader from now on. When it ends, so does the recording.
  void Open();
  void Close();
  // The rest is async-signal-safe, and touches no thread-local.
  bool is_open() const;
  bool has_dropped_events() const { return has_dropped_events_; }
  void NoteDroppedEvent() { has_dropped_events_ = true; }
  // Has the reader look at the events soon, rather than at its own pace.
  void RequestPass();
  // Returns once the reader has dealt with all that was written before this call, or is not
  // answering.
  void WaitForPass();

 private:
  static constexpr size_t kLaneBytes = size_t{512} << 10;
  static constexpr size_t kLaneCount = 6;
  // Writers that wait for room prefer these lanes, and so leave the others to time samples.
  static constexpr size_t kPatientLaneCount = kLaneCount / 2;

  struct ChunkHeader {
    uint32_t size = 0;
    uint16_t is_first = 0;
    uint16_t is_last = 0;
  };
  struct Lane {
    size_t RoomAfter(uint64_t position) const;
    void CopyIn(uint64_t position, std::string_view from, Source source = Source::kMapped);
    void CopyOut(uint64_t position, std::span<char> to) const;

    alignas(64) std::atomic<ThreadId> writer{};
    std::atomic<uint64_t> written{0};
    alignas(64) std::atomic<uint64_t> read{0};
    alignas(64) std::array<char, kLaneBytes> bytes;  // Pages that are never written take no memory.
  };

  void RingDoorbell();
  bool WaitForHeartbeat();

  // It is robust, so the kernel marks it when the reader dies. Nobody else ever locks it.
  pthread_mutex_t reader_lifetime_{};
  std::atomic<bool> is_closed_{false};
  FutexWord doorbell_;
  std::atomic<bool> has_been_rung_{false};
  FutexWord heartbeat_;  // Rises whenever the reader has looked at the lanes.
  // Once one writer has given up on a heartbeat, no other waits for the same one.
  std::atomic<uint32_t> missed_heartbeat_{0};
  // Likewise once one has given up on finding room, until some writer finds any.
  std::atomic<bool> is_clogged_{false};
  std::atomic<bool> has_dropped_events_{false};
  std::atomic<bool> is_pass_wanted_{false};
  std::atomic<uint32_t> passes_begun_{0};
  FutexWord passes_ended_;
  std::array<Lane, kLaneCount> lanes_;
};

// Writes one event. Async-signal-safe, and touches no thread-local.
class EventRing::Writer {
 public:
  // An event that must not be lost waits for room: for some seconds if the reader shows signs of
  // life, and otherwise for one.
  Writer(EventRing& ring, ThreadId thread);
  // A time sample is not begun unless there is room for about `size` bytes.
  Writer(EventRing& ring, ThreadId thread, size_t size);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() { ReleaseLane(); }

  // Begins an event with its header and its parts.
  void WriteHead(internal::EventHeader header, std::span<const internal::EventPart> parts);
  void Write(std::string_view bytes, Source source = Source::kMapped);
  bool has_failed() const { return lane_ == nullptr; }
  // Returns whether the whole event got through.
  bool Finish();

 private:
  enum class Attempt : uint8_t { kTaken, kAllInUse, kNoRoom };

  Attempt TryToTakeLane(ThreadId thread, std::span<Lane> lanes, size_t size);
  bool Wait(Attempt after);
  void ReleaseLane();
  void PublishChunk(bool is_last);

  EventRing& ring_;
  Lane* lane_ = nullptr;  // Null once the event has failed.
  uint64_t chunk_at_ = 0;
  uint64_t next_ = 0;
  int waits_ = 0;  // Since it last got anywhere.
  bool is_first_chunk_ = true;
};

// The processes can write anything to the ring, so the reader trusts none of it.
class EventRing::Reader {
 public:
  explicit Reader(EventRing& ring) : ring_(ring) {}

  // Passes each whole event to `take`. With `hold_back`, it leaves alone the lanes of the writers
  // that wait, which slows those down. One thread at a time.
  void Drain(bool hold_back, const std::function<void(std::string)>& take);

  // Any thread may call the rest. Sleep returns early if a writer needs room or a pass, or on Wake.
  void Sleep(std::chrono::nanoseconds timeout);
  void Wake() { ring_.doorbell_.Increment(); }
  bool TakeRequestForPass() { return ring_.is_pass_wanted_.exchange(false); }
  // Call these around draining the ring and dealing with its events.
  void BeginPass() { ++ring_.passes_begun_; }
  void EndPass() { ring_.passes_ended_.Set(ring_.passes_begun_); }
  void FreeLanesOfDeadWriters(bool (*is_dead)(ThreadId));

 private:
  struct Partial {
    std::string bytes;
    bool has_begun = false;
  };

  static void DrainLane(Lane& lane, Partial& event, const std::function<void(std::string)>& take);

  EventRing& ring_;
  std::array<Partial, kLaneCount> partial_events_;
};

}  // namespace vmp::cli
