#include <algorithm>
#include <utility>

#include "vm_profiler/channel/event_ring.h"
#include "vm_profiler/os/readable.h"

namespace vmp::cli {

using namespace std::chrono_literals;
using internal::PartOf;

void EventRing::Open() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&reader_lifetime_, &attributes);
  pthread_mutex_lock(&reader_lifetime_);
}

void EventRing::Close() {
  is_closed_ = true;
  heartbeat_.Increment();
  passes_ended_.Increment();
}

// Reading the mutex's futex word makes no system call that a sandbox could object to.
bool EventRing::is_open() const {
  const int owner = __atomic_load_n(&reader_lifetime_.__data.__lock, __ATOMIC_RELAXED);
  return !is_closed_.load(std::memory_order_relaxed) && (owner & FUTEX_OWNER_DIED) == 0;
}

void EventRing::RingDoorbell() {
  if (!has_been_rung_.exchange(true)) doorbell_.Increment();
}

void EventRing::RequestPass() {
  is_pass_wanted_ = true;
  RingDoorbell();
}

bool EventRing::WaitForHeartbeat() {
  const uint32_t last = heartbeat_.Get();
  if (missed_heartbeat_ == last + 1) return false;
  RingDoorbell();
  for (int waits = 0; waits < 100 && is_open(); ++waits) {
    heartbeat_.WaitWhile(last, 10ms);
    if (heartbeat_.Get() != last) return is_open();
  }
  missed_heartbeat_ = last + 1;
  return false;
}

void EventRing::WaitForPass() {
  const uint32_t wanted = passes_begun_ + 1;
  RequestPass();
  for (int waits = 0; waits < 200 && is_open() && missed_heartbeat_ != heartbeat_.Get() + 1;
       ++waits) {
    const uint32_t ended = passes_ended_.Get();
    if (static_cast<int32_t>(ended - wanted) >= 0) return;
    passes_ended_.WaitWhile(ended, 10ms);
    if (waits == 10 && !WaitForHeartbeat()) return;
  }
}

size_t EventRing::Lane::RoomAfter(uint64_t position) const {
  return kLaneBytes - std::min(position - read.load(std::memory_order_acquire), kLaneBytes);
}

void EventRing::Lane::CopyIn(uint64_t position, std::string_view from, Source source) {
  const size_t offset = position % kLaneBytes;
  const size_t before_wrap = std::min(from.size(), kLaneBytes - offset);
  const auto copy = [source](std::string_view part, char* to) {
    if (source == Source::kMapped) {
      std::ranges::copy(part, to);
    } else if (!part.empty()) {
      internal::CopyMemoryOrZeros(Address::Of(&part.front()),
                                  {reinterpret_cast<uint8_t*>(to), part.size()});
    }
  };
  copy(from.substr(0, before_wrap), &bytes[offset]);
  copy(from.substr(before_wrap), bytes.data());
}

void EventRing::Lane::CopyOut(uint64_t position, std::span<char> to) const {
  const size_t offset = position % kLaneBytes;
  const size_t before_wrap = std::min(to.size(), kLaneBytes - offset);
  std::copy_n(&bytes[offset], before_wrap, to.data());
  std::copy_n(bytes.data(), to.size() - before_wrap, to.data() + before_wrap);
}

EventRing::Writer::Writer(EventRing& ring, ThreadId thread) : ring_(ring) {
  constexpr size_t kLeastRoom = 4096;
  const std::span lanes(ring.lanes_);
  while (ring.is_open()) {
    Attempt attempt = TryToTakeLane(thread, lanes.first(kPatientLaneCount), kLeastRoom);
    if (attempt == Attempt::kAllInUse) attempt = TryToTakeLane(thread, lanes, kLeastRoom);
    if (attempt == Attempt::kTaken && ring.is_clogged_) ring.is_clogged_ = false;
    if (attempt == Attempt::kTaken || !Wait(attempt)) return;
  }
}

// Returns false if it is time to give up. A wait that is repeated takes about a millisecond.
bool EventRing::Writer::Wait(Attempt after) {
  const bool is_for_reader = after == Attempt::kNoRoom;
  if (++waits_ > (is_for_reader ? 10'000 : 1000)) ring_.is_clogged_ = true;
  if (ring_.is_clogged_) return false;
  if (is_for_reader) return ring_.WaitForHeartbeat();
  ring_.heartbeat_.WaitWhile(ring_.heartbeat_.Get(), 1ms);
  return true;
}

EventRing::Writer::Writer(EventRing& ring, ThreadId thread, size_t size) : ring_(ring) {
  const std::span lanes(ring.lanes_);
  const size_t room = std::clamp(size, 2 * sizeof(ChunkHeader), kLaneBytes / 2);
  if (TryToTakeLane(thread, lanes.subspan(kPatientLaneCount), room) != Attempt::kTaken &&
      TryToTakeLane(thread, lanes.first(kPatientLaneCount), room) != Attempt::kTaken)
    ring.RingDoorbell();
}

EventRing::Writer::Attempt EventRing::Writer::TryToTakeLane(ThreadId thread, std::span<Lane> lanes,
                                                            size_t size) {
  Attempt attempt = Attempt::kAllInUse;
  for (Lane& lane : lanes) {
    if (ThreadId nobody{}; !lane.writer.compare_exchange_strong(nobody, thread)) continue;
    lane_ = &lane;
    chunk_at_ = lane.written.load(std::memory_order_relaxed);
    next_ = chunk_at_ + sizeof(ChunkHeader);
    if (lane.RoomAfter(chunk_at_) >= size) return Attempt::kTaken;
    ReleaseLane();
    attempt = Attempt::kNoRoom;
  }
  return attempt;
}

void EventRing::Writer::ReleaseLane() {
  if (Lane* lane = std::exchange(lane_, nullptr))
    lane->writer.store(ThreadId{}, std::memory_order_release);
}

void EventRing::Writer::PublishChunk(bool is_last) {
  const ChunkHeader header{static_cast<uint32_t>(next_ - chunk_at_ - sizeof header),
                           static_cast<uint16_t>(std::exchange(is_first_chunk_, false)),
                           static_cast<uint16_t>(is_last)};
  lane_->CopyIn(chunk_at_, PartOf(header));
  lane_->written.store(next_, std::memory_order_release);
  chunk_at_ = std::exchange(next_, next_ + sizeof header);
}

void EventRing::Writer::WriteHead(internal::EventHeader header,
                                  std::span<const internal::EventPart> parts) {
  header.part_count = static_cast<uint8_t>(parts.size());
  Write(PartOf(header));
  for (const internal::EventPart part : parts) {
    Write(PartOf(internal::EventPartSize{part.size()}));
    Write(part);
  }
}

void EventRing::Writer::Write(std::string_view bytes, Source source) {
  while (lane_ != nullptr && !bytes.empty()) {
    const std::string_view fitting = bytes.substr(0, lane_->RoomAfter(next_));
    lane_->CopyIn(next_, fitting, source);
    next_ += fitting.size();
    bytes.remove_prefix(fitting.size());
    if (bytes.empty()) return;
    PublishChunk(/*is_last=*/false);
    for (waits_ = 0; lane_ != nullptr && lane_->RoomAfter(next_) == 0;) {
      if (!Wait(Attempt::kNoRoom)) ReleaseLane();
    }
  }
}

bool EventRing::Writer::Finish() {
  if (lane_ == nullptr) return false;
  PublishChunk(/*is_last=*/true);
  const bool is_filling_up = lane_->RoomAfter(chunk_at_) < kLaneBytes / 2;
  ReleaseLane();
  if (is_filling_up) ring_.RingDoorbell();
  return true;
}

void EventRing::Reader::Drain(bool hold_back, const std::function<void(std::string)>& take) {
  for (size_t i = hold_back ? kPatientLaneCount : 0; i < kLaneCount; ++i)
    DrainLane(ring_.lanes_[i], partial_events_[i], take);
  ring_.heartbeat_.Increment();
}

void EventRing::Reader::DrainLane(Lane& lane, Partial& event,
                                  const std::function<void(std::string)>& take) {
  constexpr size_t kLargestEvent = size_t{512} << 20;
  const uint64_t end = lane.written.load(std::memory_order_acquire);
  uint64_t next = lane.read.load(std::memory_order_relaxed);
  while (next != end) {
    ChunkHeader header;
    lane.CopyOut(next, {reinterpret_cast<char*>(&header), sizeof header});
    const size_t size = event.bytes.size();
    if (end - next > kLaneBytes || sizeof header + header.size > end - next) {
      event = {};
      take({});  // An event that cannot be parsed is reported.
      break;
    }
    if (header.is_first != 0 || size > kLargestEvent) event = {.has_begun = header.is_first != 0};
    if (event.has_begun) {
      event.bytes.resize(event.bytes.size() + header.size);
      lane.CopyOut(next + sizeof header, std::span(event.bytes).last(header.size));
      if (header.is_last != 0) take(std::exchange(event, {}).bytes);
    }
    next += sizeof header + header.size;
  }
  lane.read.store(end, std::memory_order_release);
}

void EventRing::Reader::Sleep(std::chrono::nanoseconds timeout) {
  const uint32_t rings = ring_.doorbell_.Get();
  if (!ring_.has_been_rung_) ring_.doorbell_.WaitWhile(rings, timeout);
  ring_.has_been_rung_ = false;
}

void EventRing::Reader::FreeLanesOfDeadWriters(bool (*is_dead)(ThreadId)) {
  for (Lane& lane : ring_.lanes_) {
    if (ThreadId writer = lane.writer; writer != ThreadId{} && is_dead(writer))
      lane.writer.compare_exchange_strong(writer, ThreadId{});
  }
}

}  // namespace vmp::cli
