// A thread's labels as bytes: for each, the sizes of its key and its value, and then their text.
#pragma once

#include <span>

#include "vm_profiler/profile.h"
#include "vm_profiler/stacks.h"

namespace vmp::internal {

inline constexpr size_t kMaxPackedLabelsSize = 2048;

// Packs as many labels as fit, innermost first. Keys and values are cut at 255 bytes. Those that
// cannot be read give way to one with the key kBadLabelKey. Returns the size. Async-signal-safe.
size_t PackLabels(const ThreadStacks& stacks, std::span<char> out);

// Zero bytes may follow the labels. The bytes may come from another process, and are not trusted.
Profile::LabelSet UnpackLabels(std::span<const char> packed);

}  // namespace vmp::internal
