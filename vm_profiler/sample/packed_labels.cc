#include "vm_profiler/sample/packed_labels.h"

#include <algorithm>

#include "vm_profiler/walk/stack_cursor.h"

namespace vmp::internal {

size_t PackLabels(const ThreadStacks& stacks, std::span<char> out) {
  size_t size = 0;
  const Stack* stack = &stacks.current();
  for (int depth = 0; stack != nullptr && depth < kMaxStackNesting;
       ++depth, stack = stack->resumer) {
    for (RecordCursor<Label> labels(stack->labels); labels.get() != nullptr; labels.Next()) {
      const Label& label = *labels.get();
      const size_t key_size = std::min<size_t>(label.key_size, UINT8_MAX);
      const size_t value_size = std::min<size_t>(label.value_size, UINT8_MAX);
      if (key_size == 0) continue;
      if (size + 2 + key_size + value_size > out.size()) return size;
      out[size] = static_cast<char>(key_size);
      out[size + 1] = static_cast<char>(value_size);
      std::copy_n(label.value, value_size, std::copy_n(label.key, key_size, &out[size + 2]));
      size += 2 + key_size + value_size;
    }
  }
  return size;
}

Profile::LabelSet UnpackLabels(std::span<const char> packed) {
  Profile::LabelSet labels;
  for (std::string_view rest(packed.data(), packed.size()); !rest.empty() && rest[0] != 0;) {
    const size_t key_size = static_cast<uint8_t>(rest[0]);
    const size_t value_size = static_cast<uint8_t>(rest[1]);
    labels.emplace(rest.substr(2, key_size), rest.substr(2 + key_size, value_size));
    rest.remove_prefix(2 + key_size + value_size);
  }
  return labels;
}

}  // namespace vmp::internal
