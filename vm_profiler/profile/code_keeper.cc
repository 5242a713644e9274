#include "vm_profiler/profile/code_keeper.h"

#include <algorithm>

namespace vmp::internal {
namespace {

constexpr const char* kCodeWasGone =
    "some machine code could not be kept, because it was freed or its process ended just after it "
    "was sampled";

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
  const Key whole{location.region, Address()};
  const std::optional<AddressRange> range = map.RangeOf(location.region);
  frame.code_offset = location.offset;
  if (const auto known = kept_.find(whole); known != kept_.end()) {
    frame.code = known->second;
  } else if (!range) {
    profile.warnings.insert(kCodeWasGone);
  } else if (range->size <= kLargestKeptFunction) {
    frame.code = Copy(whole, *range, profile);
  } else {
    const Address sample = range->start + Raw(location.offset);
    KeepPiece({location.region, sample}, sample, frame, profile);
  }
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
