// The parts of reading an image that need a library. The walker alone links none, and does without.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "codemap/unwind_table.h"

namespace vmp::internal {

struct ElfTools {
  // Returns whether the zlib stream filled all of `out`.
  bool (*inflate)(std::span<const uint8_t> in, std::span<uint8_t> out);

  // A few functions of the C and C++ runtimes have unwind data that is wrong near their end. The
  // second gives better rules for one, or nothing if its code is not as expected.
  bool (*needs_correction)(std::string_view function);
  std::optional<UnwindTable> (*correct)(std::string_view function, std::span<const uint8_t> code,
                                        const UnwindTable& rules);
};

// The symbolizer defines this. In a program that does not link that, its address is null.
[[gnu::weak]] extern const ElfTools kElfTools;

}  // namespace vmp::internal
