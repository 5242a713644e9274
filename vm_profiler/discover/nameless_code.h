#pragma once

#include <deque>
#include <unordered_map>

#include "vm_profiler/os/threads.h"
#include "vm_profiler/trace/tracer.h"
#include "vm_profiler/walk.h"

namespace vmp::internal {

// The generated code of one process that walks have met, and that no VM registered. It has a Tracer
// for the walks, and remembers each place that they went through, so that the place can be named
// once a listing turns up. One thread at a time.
class NamelessCode {
 public:
  // An instruction, for as long as the same code stays at its address. Times are monotonic.
  struct Place {
    Address address;               // A caller's is in its call.
    std::optional<Address> entry;  // Of its function, if that can be told.
    // Other code was still here at this time. Zero if none has been seen.
    nanoseconds came_after{};
    nanoseconds last_seen_at{};
    bool is_replaced = false;
    std::array<uint8_t, 32> bytes{};  // Around the instruction.
  };

  explicit NamelessCode(const MemoryReader& process) : process_(process) {}

  // Null if there is no memory for one. It is made only when a walk needs it.
  Tracer* tracer();
  bool has_tracer() const { return tracer_ != nullptr; }
  // Call this before walking samples that are newer than the last call.
  void NoteTimePassed();
  // Looks for places whose code has been replaced, without waiting for a sample there.
  void CheckPlaces();

  // Gives a location of its own to each frame that is in readable code, and for which `is_nameless`
  // holds. Returns whether any was in a place that is new.
  bool Locate(std::span<Frame> frames, const std::function<bool(RegionId)>& is_nameless);
  // Returns null unless Locate gave out the id, since the last ForgetPlaces. For any other kind of
  // id, any thread may call it.
  const Place* Find(RegionId id) const;
  size_t place_count() const { return places_.size(); }
  void ForgetPlaces();

 private:
  // No code map will ever count this far.
  static constexpr uint64_t kFirstId = uint64_t{1} << 63;

  bool ReadBytes(Place& place);
  void Check(Place& place);
  RegionId PlaceOf(const Frame& frame, Address return_address);

  const MemoryReader& process_;
  Tracer::Owner tracer_;
  nanoseconds now_{};
  uint64_t first_id_ = kFirstId;  // Of `places_`.
  std::deque<Place> places_;
  std::unordered_map<uintptr_t, size_t> latest_by_address_;
};

}  // namespace vmp::internal
