#include "vm_profiler/profile/code_keeper.h"

#include <algorithm>

#include "vm_profiler/os/threads.h"

namespace vmp::internal {
namespace {

constexpr const char* kCodeWasGone =
    "some machine code could not be kept, because it was freed or moved, or its process or the "
    "recording ended, just after it was sampled";

}  // namespace

CodeIndex CodeKeeper::Copy(Key key, AddressRange range, Profile& profile) {
  const auto known = kept_.find(key);
  if (known != kept_.end() && profile[known->second].bytes.size() >= range.size)
    return known->second;
  Profile::Code code{range.start, std::vector<uint8_t>(range.size)};
  if (!process_->Read(range.start, code.bytes)) {
    profile.warnings.insert(kCodeWasGone);
    return CodeIndex::kNone;
  }
  // If other code has taken the address, the frames that point at the old copy keep that.
  if (known != kept_.end()) {
    std::vector<uint8_t>& old = profile.code[Raw(known->second)].bytes;
    if (std::ranges::equal(old, std::span(code.bytes).first(old.size()))) {
      old = std::move(code.bytes);
      return known->second;
    }
  }
  profile.code.push_back(std::move(code));
  return kept_[key] = static_cast<CodeIndex>(profile.code.size() - 1);
}

void CodeKeeper::KeepPiece(Key key, Address sample, Profile::Frame& frame, Profile& profile) {
  // The next page may not be mapped.
  constexpr size_t kPageSize = 4096;
  const size_t after = std::min(kKeptAfterSample, kPageSize - sample.value() % kPageSize);
  const Address start = key.second;
  frame.code = Copy(key, {start, sample - start + after}, profile);
  frame.code_offset = static_cast<CodeOffset>(sample - start);
}

void CodeKeeper::Keep(const CodeMap& map, CodeLocation location, Profile::Frame& frame,
                      Profile& profile) {
  const Key key{location.region, Address()};
  frame.code_offset = location.offset;
  if (const auto known = kept_.find(key); known != kept_.end()) {
    frame.code = known->second;
    return;
  }
  const std::optional<AddressRange> range = map.RangeOf(location.region);
  if (!range) {
    profile.warnings.insert(kCodeWasGone);
    return;
  }
  // The entry comes first, so that running out of memory cannot leave a copy without one.
  Unchecked& copy = unchecked_.emplace_back(Unchecked{key, *range, profile.frames.size()});
  if (range->size <= kLargestKeptFunction) {
    frame.code = Copy(key, *range, profile);
  } else {
    copy.key.second = range->start + Raw(location.offset);
    KeepPiece(copy.key, copy.key.second, frame, profile);
  }
  copy.code = frame.code;
  copy.copied_at = MonotonicTime();
}

void CodeKeeper::TakeBack(const Unchecked& copy, Profile& profile) {
  if (copy.code == CodeIndex::kNone) return;
  kept_.erase(copy.key);
  profile.code[Raw(copy.code)].bytes = {};
  for (Profile::Frame& frame : std::span(profile.frames).subspan(copy.older_frames)) {
    if (frame.code == copy.code) frame.code = CodeIndex::kNone;
  }
  profile.warnings.insert(kCodeWasGone);
}

bool CodeKeeper::CheckCopies(const CodeMap& map, nanoseconds up_to, Profile& profile) {
  bool all_stand = true;
  for (; !unchecked_.empty() && unchecked_.front().copied_at < up_to; unchecked_.pop_front()) {
    const Unchecked& copy = unchecked_.front();
    if (map.RangeOf(copy.key.first) == copy.region) continue;
    TakeBack(copy, profile);
    all_stand = false;
  }
  return all_stand;
}

void CodeKeeper::DropUncheckedCopies(Profile& profile) {
  for (; !unchecked_.empty(); unchecked_.pop_front()) TakeBack(unchecked_.front(), profile);
}

void CodeKeeper::Keep(const NamelessCode::Place& place, Profile::Frame& frame, Profile& profile) {
  constexpr size_t kFarthestEntry = size_t{64} << 10;
  Key key{RegionId::kNone, place.address};
  if (place.entry && place.address - *place.entry < kFarthestEntry) {
    key.second = *place.entry;
  } else if (auto before = kept_.upper_bound(key); before != kept_.begin()) {
    const auto& [other, code] = *--before;
    if (place.address - other.second < profile[code].bytes.size()) key = other;
  }
  KeepPiece(key, place.address, frame, profile);
}

}  // namespace vmp::internal
