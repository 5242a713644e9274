#include "vm_profiler/sources/packed_labels.h"

#include <algorithm>

#include "vm_profiler/profile/profile_builder.h"
#include "vm_profiler/walk/records.h"

namespace vmp::internal {
namespace {

// Returns the size that it packed, or nothing if the text cannot be read.
std::optional<size_t> Pack(LocalMemory& memory, const LabelValue& label, std::span<char> out) {
  const size_t key_size = std::min<size_t>(label.key_size, UINT8_MAX);
  const size_t value_size = std::min<size_t>(label.value_size, UINT8_MAX);
  if (2 + key_size + value_size > out.size()) return 0;
  if (!memory.LoadBytes(label.key, out.subspan(2, key_size)) ||
      !memory.LoadBytes(label.value, out.subspan(2 + key_size, value_size)))
    return std::nullopt;
  out[0] = static_cast<char>(key_size);
  out[1] = static_cast<char>(value_size);
  return 2 + key_size + value_size;
}

}  // namespace

size_t PackLabels(const ThreadStacks& stacks, std::span<char> out) {
  using State = RecordCursor<LabelValue>::State;
  LocalMemory memory({Address::Of(&stacks), sizeof stacks});
  size_t size = 0;
  bool met_bad_label = false;
  ForEachStack(memory, Address::Of(&stacks.current()), [&](Address, const StackValue& stack) {
    RecordCursor<LabelValue> labels;
    for (labels.Start(memory, stack.labels); labels.get() != nullptr; labels.Next(memory)) {
      if (labels.get()->key_size == 0) continue;
      const std::optional<size_t> added = Pack(memory, *labels.get(), out.subspan(size));
      if (added == 0) return false;
      met_bad_label |= !added;
      size += added.value_or(0);
    }
    met_bad_label |= labels.state() != State::kAtEnd;
    return true;
  });
  if (!met_bad_label) return size;
  const LabelValue note{.key = Address::Of(kBadLabelKey.begin()),
                        .key_size = kBadLabelKey.size(),
                        .value = Address::Of(kBadLabelValue.begin()),
                        .value_size = kBadLabelValue.size()};
  return size + Pack(memory, note, out.subspan(size)).value_or(0);
}

Profile::LabelSet UnpackLabels(std::span<const char> packed) {
  Profile::LabelSet labels;
  for (std::string_view rest(packed.data(), packed.size()); rest.size() >= 2 && rest[0] != 0;) {
    const size_t key_size = static_cast<uint8_t>(rest[0]);
    const size_t value_size = static_cast<uint8_t>(rest[1]);
    if (2 + key_size + value_size > rest.size()) break;
    labels.emplace(rest.substr(2, key_size), rest.substr(2 + key_size, value_size));
    rest.remove_prefix(2 + key_size + value_size);
  }
  return labels;
}

}  // namespace vmp::internal
