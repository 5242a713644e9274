#pragma once

#include <optional>
#include <span>

#include "codemap/unwind_table.h"

namespace vmp::v8_adapter {

// The rules for a compiled JavaScript function, without decoding its body, which would be most of
// the addon's cost. V8's compilers build such a frame at the entry, leave it in epilogues of one
// form, and do not touch the frame pointer in between. Returns nothing for code of any other shape,
// such as that which is entered in a running loop. Any thread.
std::optional<UnwindTable> RulesOfUsualFrame(std::span<const uint8_t> code);

}  // namespace vmp::v8_adapter
