#include "vm_profiler/walk/copied_chains.h"

#include "vm_profiler/walk/chain_merger.h"

namespace vmp::internal {
namespace {

using SegmentHeader = CopiedMemory::SegmentHeader;

// The addresses of the segments, which come before all others.
constexpr Address kFrameSegment{uintptr_t{1} << 63};           // A ChainedFrame.
constexpr Address kEndSegment = kFrameSegment + 0x1000;        // A ChainEnd, as a word.
constexpr Address kDescriptionSegment = kEndSegment + 0x1000;  // An id and a PlaceDescription.

class ChainCopier final : public ChainSink, public PlaceStore {
 public:
  ChainCopier(const ChainExport* for_export, size_t room, CopyStream& out)
      : for_export_(for_export), room_(room), out_(out) {}

  size_t room() const { return room_; }

  void Add(const ChainedFrame& frame) override {
    if (Begin(kFrameSegment, sizeof frame)) out_.Append({Address::Of(&frame), sizeof frame});
  }

  void EndChain(ChainEnd end) override {
    // Each other segment has left room for this one.
    if (room_ < kSizeOfEnd) return;
    room_ -= kSizeOfEnd;
    const struct {
      SegmentHeader header;
      uint64_t end;
    } segment{{kEndSegment, kWordSize},
              Raw(is_full_ || room_ < kSizeOfEnd ? ChainEnd::kCopyEnded : end)};
    out_.Append({Address::Of(&segment), sizeof segment});
  }

  PlaceDescription* BeginIfNew(RegionId place) override { return cache_.BeginIfNew(KeyOf(place)); }

  void End(RegionId place, PlaceDescription& description, bool is_whole) override {
    if (is_whole && for_export_ != nullptr) {
      const size_t size = (description.used_size() + kWordSize - 1) / kWordSize * kWordSize;
      is_whole = Begin(kDescriptionSegment, sizeof place + size);
      if (is_whole) out_.Append({Address::Of(&place), sizeof place});
      if (is_whole) out_.Append({Address::Of(&description), size});
    }
    cache_.End(KeyOf(place), description, is_whole);
  }

 private:
  static constexpr size_t kSizeOfEnd = sizeof(SegmentHeader) + kWordSize;

  RegionId KeyOf(RegionId place) const {
    return for_export_ != nullptr ? PlaceIdFrom(MixIn(for_export_->audience, Raw(place))) : place;
  }

  bool Begin(Address kind, size_t size) {
    const SegmentHeader header{kind, size};
    is_full_ = is_full_ || room_ < sizeof header + size + kSizeOfEnd;
    if (is_full_) return false;
    room_ -= sizeof header + size;
    out_.Append({Address::Of(&header), sizeof header});
    return true;
  }

  PlaceCache& cache_ = *own_chains::places;
  const ChainExport* for_export_;
  size_t room_;
  CopyStream& out_;
  bool is_full_ = false;
};

// Calls `visit` with the address and the bytes of each segment that is about a chain.
void ForEachSegment(const StackCopy& copy, const auto& visit) {
  std::span<const uint8_t> rest = SegmentsOf(copy);
  for (SegmentHeader header; rest.size() >= sizeof header; rest = rest.subspan(header.size)) {
    std::memcpy(&header, rest.data(), sizeof header);
    rest = rest.subspan(sizeof header);
    if (header.start < kFrameSegment || header.size > rest.size()) return;
    visit(header.start, rest.first(header.size));
  }
}

// Bytes that are missing count as zero.
template <typename Value>
Value ValueIn(std::span<const uint8_t> bytes) {
  Value value{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof value),
              reinterpret_cast<uint8_t*>(&value));
  return value;
}

}  // namespace

size_t AppendOwnChains(const Registers& registers, const ThreadStacks& stacks,
                       const ChainExport* for_export, size_t room, CopyStream& out) {
  ChainCopier copier(for_export, room, out);
  const Address thread_pointer =
      for_export != nullptr ? for_export->thread_pointer : ThreadPointerOf(stacks);
  own_chains::Read(registers, thread_pointer, copier, copier);
  return room - copier.room();
}

WalkResult MergeCopiedChains(const StackCopy& copy, std::span<Frame> frames,
                             const WalkResult& walk) {
  if (walk.end == WalkEnd::kNotWalkable) return walk;
  ChainMerger merger(frames, walk);
  bool is_in_chain = false;
  ForEachSegment(copy, [&](Address kind, std::span<const uint8_t> bytes) {
    is_in_chain = kind != kEndSegment;
    if (kind == kEndSegment) merger.EndChain(ValueIn<ChainEnd>(bytes));
    if (kind != kFrameSegment) return;
    const auto frame = ValueIn<ChainedFrame>(bytes);
    if (frame.place == RegionId::kNone || IsPlaceId(frame.place)) merger.Add(frame);
  });
  if (is_in_chain) merger.EndChain(ChainEnd::kCopyEnded);
  return merger.result();
}

void ImportDescriptions(const StackCopy& copy, PlaceStore& places) {
  ForEachSegment(copy, [&places](Address kind, std::span<const uint8_t> bytes) {
    if (kind != kDescriptionSegment || bytes.size() < sizeof(RegionId)) return;
    const auto place = ValueIn<RegionId>(bytes);
    if (PlaceDescription* description = places.BeginIfNew(place)) {
      *description = ValueIn<PlaceDescription>(bytes.subspan(sizeof place));
      places.End(place, *description, /*is_whole=*/true);
    }
  });
}

}  // namespace vmp::internal
