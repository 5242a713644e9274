#include "vm_profiler/discover/nameless_code.h"

#include <numeric>

namespace vmp::internal {
namespace {

// Returns zero if the walk is not sure of it.
Address FirstReturnAddress(std::span<const Frame> callers) {
  for (const Frame& frame : callers) {
    if (frame.link != Frame::Link::kExact) break;
    if (frame.kind != Frame::Kind::kInterpreted) return frame.address;
  }
  return {};
}

}  // namespace

Tracer* NamelessCode::tracer() {
  if (tracer_ == nullptr) tracer_ = Tracer::Create(process_, Tracer::Samples::kPast);
  return tracer_.get();
}

void NamelessCode::NoteTimePassed() {
  now_ = MonotonicTime();
  if (tracer_ != nullptr) tracer_->code().Expire();
}

bool NamelessCode::ReadBytes(Place& place) {
  const size_t before = std::min(place.bytes.size() / 2, place.address.value() % kSmallestPageSize);
  return tracer_->code().Read(place.address - before, place.bytes) > before;
}

// A JIT patches its calls and inline caches, so a few changed bytes do not make it other code.
void NamelessCode::Check(Place& place) {
  if (place.is_replaced || place.last_seen_at == now_) return;
  Place now = place;
  ReadBytes(now);
  const size_t changed =
      std::transform_reduce(place.bytes.begin(), place.bytes.end(), now.bytes.begin(), size_t{0},
                            std::plus(), std::not_equal_to());
  place.is_replaced = changed > place.bytes.size() / 2;
  if (!place.is_replaced) place.last_seen_at = now_;
}

void NamelessCode::CheckPlaces() {
  for (Place& place : places_) Check(place);
}

RegionId NamelessCode::PlaceOf(const Frame& frame, Address return_address) {
  const Address address = frame.address - (frame.kind == Frame::Kind::kCaller ? 1 : 0);
  Place added{.address = address, .last_seen_at = now_};
  if (const auto latest = latest_by_address_.find(address.value());
      latest != latest_by_address_.end()) {
    Place& place = places_[latest->second];
    Check(place);
    if (!place.is_replaced) return RegionId{first_id_ + latest->second};
    added.came_after = place.last_seen_at;
  }
  if (!ReadBytes(added)) return RegionId::kNone;
  added.entry = tracer_->FindEntry(frame.address, return_address);
  places_.push_back(added);
  latest_by_address_[address.value()] = places_.size() - 1;
  return RegionId{first_id_ + places_.size() - 1};
}

bool NamelessCode::Locate(std::span<Frame> frames,
                          const std::function<bool(RegionId)>& is_nameless) {
  const size_t known = places_.size();
  for (size_t i = 0; i < frames.size(); ++i) {
    Frame& frame = frames[i];
    if (frame.kind == Frame::Kind::kInterpreted || !is_nameless(frame.location.region) ||
        tracer() == nullptr)
      continue;
    // A wrong rule gives a return address that may point at any data.
    if (frame.kind == Frame::Kind::kCaller && !tracer_->IsReturnAddress(frame.address)) continue;
    const RegionId id = PlaceOf(frame, FirstReturnAddress(frames.subspan(i + 1)));
    if (id != RegionId::kNone) frame.location = {id};
  }
  return places_.size() > known;
}

const NamelessCode::Place* NamelessCode::Find(RegionId id) const {
  if (Raw(id) < kFirstId || Raw(id) - first_id_ >= places_.size()) return nullptr;
  return &places_[Raw(id) - first_id_];
}

void NamelessCode::ForgetPlaces() {
  first_id_ += places_.size();
  places_.clear();
  latest_by_address_.clear();
}

}  // namespace vmp::internal
