#include "vm_profiler/sample/sample_ring.h"

#include <bit>
#include <cstring>

namespace vmp::internal {

SampleRing::SampleRing(size_t bytes, size_t max_depth)
    : capacity_(std::max(bytes / sizeof(Cell), kHeaderCells + max_depth)),
      queue_(capacity_),
      record_(kHeaderCells + max_depth) {}

bool SampleRing::Push(SampleHeader header, std::span<const Frame> frames) {
  size_t size = kHeaderCells;
  Frame::Link link = Frame::Link::kExact;
  for (const Frame& frame : frames) {
    link = std::max(link, frame.link);  // A frame that is left out passes on its gap.
    if (frame.replaced) continue;
    record_[size++] = std::bit_cast<Cell>(SampledFrame{frame.location.region, frame.location.offset,
                                                       std::exchange(link, Frame::Link::kExact)});
  }
  if (queue_.write_available() < size) return false;
  header.frame_count = static_cast<uint32_t>(size - kHeaderCells);
  std::memcpy(record_.data(), &header, sizeof header);
  queue_.push(record_.data(), size);
  return true;
}

size_t SampleRing::Pop(SampleHeader& header, std::vector<SampledFrame>& frames) {
  std::array<Cell, kHeaderCells> header_cells{};
  queue_.pop(header_cells.data(), header_cells.size());
  std::memcpy(static_cast<void*>(&header), header_cells.data(), sizeof header);
  frames.resize(header.frame_count);
  for (SampledFrame& frame : frames) {
    Cell cell{};
    queue_.pop(cell);
    frame = std::bit_cast<SampledFrame>(cell);
  }
  return kHeaderCells + header.frame_count;
}

}  // namespace vmp::internal
