#pragma once

#include <string_view>

#include "codemap/region.h"

namespace vmp::v8_adapter {

enum class JsCompiler : uint8_t { kNone, kSparkplug, kMaglev, kTurbofan };

struct CodeName {
  SourceFunction function;
  Tier tier = Tier::kStub;
  bool is_javascript = false;
  // None for bytecode, and for a function's own copy of the interpreter, which a flag asks for.
  JsCompiler compiler = JsCompiler::kNone;
};

// Parses the name that V8 logs for a piece of code, such as "JS:*fib /app.js:3:13",
// "JS:add-0-liftoff" or "Builtin:Add". A JavaScript function always gets a machine-code tier, even
// if V8 marks it as interpreted. The caller tells bytecode by the type of the event.
CodeName ParseCodeName(std::string_view logged, bool is_wasm);

}  // namespace vmp::v8_adapter
