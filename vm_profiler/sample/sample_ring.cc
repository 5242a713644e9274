#include "vm_profiler/sample/sample_ring.h"

#include <bit>
#include <cstring>

namespace vmp::internal {

SampleRing::SampleRing(size_t bytes, size_t max_depth)
    : capacity_(std::max(bytes / sizeof(Cell), kHeaderCells + max_depth)),
      queue_(capacity_),
      record_(kHeaderCells + max_depth + kMaxLabelCells) {}

// A record is its header, its frames, and its labels padded with zeros.
bool SampleRing::Push(SampleHeader header, std::span<const Frame> frames,
                      const ThreadStacks& labels_from) {
  size_t size = kHeaderCells;
  ForEachSampledFrame(frames,
                      [&](SampledFrame frame) { record_[size++] = std::bit_cast<Cell>(frame); });
  header.frame_count = (size - kHeaderCells) & 0xffffffU;

  const std::span labels(reinterpret_cast<char*>(&record_[size]), kMaxPackedLabelsSize);
  const size_t label_bytes = PackLabels(labels_from, labels);
  header.label_cells = static_cast<uint8_t>((label_bytes + sizeof(Cell) - 1) / sizeof(Cell));
  std::ranges::fill(labels.first(header.label_cells * sizeof(Cell)).subspan(label_bytes), 0);
  size += header.label_cells;

  if (queue_.write_available() < size) return false;
  std::memcpy(record_.data(), &header, sizeof header);
  queue_.push(record_.data(), size);
  return true;
}

size_t SampleRing::Pop(SampleHeader& header, std::vector<SampledFrame>& frames,
                       std::vector<char>& packed_labels) {
  std::array<Cell, kMaxLabelCells> cells;
  queue_.pop(cells.data(), kHeaderCells);
  std::memcpy(static_cast<void*>(&header), cells.data(), sizeof header);
  frames.resize(header.frame_count);
  for (size_t done = 0; done < frames.size();) {
    const size_t count = queue_.pop(cells.data(), std::min(cells.size(), frames.size() - done));
    std::memcpy(&frames[done], cells.data(), count * sizeof(Cell));
    done += count;
  }
  queue_.pop(cells.data(), header.label_cells);
  packed_labels.resize(header.label_cells * sizeof(Cell));
  std::copy_n(reinterpret_cast<const char*>(cells.data()), packed_labels.size(),
              packed_labels.begin());
  return kHeaderCells + header.frame_count + header.label_cells;
}

}  // namespace vmp::internal
