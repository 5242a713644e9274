#include "vm_profiler/sources/sample_ring.h"

#include <bit>
#include <cstring>

namespace vmp::internal {
namespace {

template <typename T>
auto BytesOf(T& value) {
  using Byte = std::conditional_t<std::is_const_v<T>, const uint8_t, uint8_t>;
  return std::span(reinterpret_cast<Byte*>(&value), sizeof value);
}

}  // namespace

TakenSample::TakenSample(size_t max_depth)
    : copy_buffer(std::make_unique_for_overwrite<std::array<uint8_t, kLargestStackCopy>>()) {
  frames.reserve(max_depth);
  packed_labels.reserve(kMaxPackedLabelsSize);
}

SampleRing::SampleRing(size_t bytes, size_t max_depth)
    : capacity_(std::max(bytes / sizeof(Cell), kHeaderCells + max_depth)),
      samples_(capacity_),
      staged_(kHeaderCells + max_depth + kMaxLabelCells) {}

size_t SampleRing::room_for_copy() const {
  const size_t free = copies_.write_available();
  constexpr size_t kOverhead = sizeof(CopyHeader) + sizeof(SuspendedWalk);
  return std::min(free - std::min(free, kOverhead), kLargestStackCopy);
}

bool SampleRing::is_half_full() const {
  return samples_.write_available() < capacity_ / 2 ||
         copies_.write_available() < kCopyQueueBytes / 2;
}

// A sample is its header, its frames, and its labels padded with zeros.
bool SampleRing::Push(const SampleFacts& facts, std::span<const Frame> frames,
                      const ThreadStacks* labels_from, SuspendedWalk* rest, const StackCopy* copy) {
  size_t size = kHeaderCells;
  const Frame::Link link_left_over = ForEachSampledFrame(
      frames, [&](SampledFrame frame) { staged_[size++] = std::bit_cast<Cell>(frame); });
  const size_t frame_count = size - kHeaderCells;

  const std::span labels(reinterpret_cast<char*>(&staged_[size]), kMaxPackedLabelsSize);
  const size_t label_bytes = labels_from != nullptr ? PackLabels(*labels_from, labels) : 0;
  const auto label_cells = static_cast<uint8_t>((label_bytes + sizeof(Cell) - 1) / sizeof(Cell));
  std::ranges::fill(labels.first(label_cells * sizeof(Cell)).subspan(label_bytes), 0);
  size += label_cells;
  if (samples_.write_available() < size) return false;

  if (rest != nullptr) {
    const size_t room = room_for_copy();
    if (room == 0 || copy->bytes.size() + copy->records.size() > room) return false;
    Frame::Link& next_link = rest->state.carry.next_link;
    next_link = std::max(next_link, link_left_over);
    PushCopy(*rest, *copy);
  }
  const Header header{
      facts.time,     facts.weight, facts.cpu_time, static_cast<uint32_t>(frame_count) & 0xffffffU,
      label_cells,    facts.end,    facts.complete, facts.is_kernel_time,
      rest != nullptr};
  std::memcpy(staged_.data(), &header, sizeof header);
  samples_.push(staged_.data(), size);
  return true;
}

void SampleRing::PushCopy(const SuspendedWalk& rest, const StackCopy& copy) {
  const CopyHeader header{copy.start, copy.bytes.size(), copy.records.size()};
  for (const std::span part : {BytesOf(header), BytesOf(rest), copy.bytes, copy.records})
    copies_.push(part.data(), part.size());
}

size_t SampleRing::Pop(TakenSample& sample) {
  std::array<Cell, kMaxLabelCells> cells;
  samples_.pop(cells.data(), kHeaderCells);
  Header header{};
  std::memcpy(static_cast<void*>(&header), cells.data(), sizeof header);
  sample.facts = {header.time, header.weight,   header.cpu_time,
                  header.end,  header.complete, header.is_kernel_time};

  std::vector<SampledFrame>& frames = sample.frames;
  frames.resize(header.frame_count);
  for (size_t done = 0; done < frames.size();) {
    const size_t count = samples_.pop(cells.data(), std::min(cells.size(), frames.size() - done));
    std::memcpy(&frames[done], cells.data(), count * sizeof(Cell));
    done += count;
  }
  samples_.pop(cells.data(), header.label_cells);
  const auto* labels = reinterpret_cast<const char*>(cells.data());
  sample.packed_labels.assign(labels, labels + header.label_cells * sizeof(Cell));

  sample.rest.reset();
  if (header.has_copy) PopCopy(sample);
  return kHeaderCells + header.frame_count + header.label_cells;
}

void SampleRing::PopCopy(TakenSample& sample) {
  const auto pop = [this](std::span<uint8_t> to) { copies_.pop(to.data(), to.size()); };
  CopyHeader header{};
  pop(BytesOf(header));
  pop(BytesOf(sample.rest.emplace()));
  const auto all = std::span(*sample.copy_buffer).first(header.byte_count + header.record_count);
  pop(all);
  sample.copy = {.start = header.start,
                 .bytes = all.first(header.byte_count),
                 .records = all.subspan(header.byte_count)};
}

}  // namespace vmp::internal
