#pragma once

#include <string_view>

#include "codemap/region.h"

namespace vmp::v8_adapter {

struct CodeName {
  SourceFunction function;
  Tier tier = Tier::kStub;
  bool is_javascript = false;
};

// Reads what V8 logs, such as "JS:*fib /app.js:3:13", "JS:add-0-liftoff" or "Builtin:Add". A
// JavaScript function's tier is that of machine code, even if its mark says interpreted.
CodeName ParseCodeName(std::string_view logged, bool is_wasm);

}  // namespace vmp::v8_adapter
