#include <gtest/gtest.h>

#include "vm_profiler/adapters/v8/code_names.h"

namespace vmp::v8_adapter {
namespace {

std::string Parsed(std::string_view logged, bool is_wasm = false) {
  const CodeName name = ParseCodeName(logged, is_wasm);
  return name.function.name + '|' + name.function.file + '|' + std::to_string(name.function.line) +
         '|' + std::string(ToString(name.tier));
}

TEST(V8CodeNames, AMarkGivesTheTier) {
  EXPECT_EQ(Parsed("JS:*fib /app.js:3:13"), "fib|/app.js|3|optimized");
  EXPECT_EQ(Parsed("JS:+'fib /app.js:3:13"), "fib|/app.js|3|optimized");
  EXPECT_EQ(Parsed("JS:o+main /app.js:3:13"), "main|/app.js|3|optimized");
  EXPECT_EQ(Parsed("JS:o*main /app.js:3:13"), "main|/app.js|3|optimized");
  EXPECT_EQ(Parsed("JS:^fib /app.js:3:13"), "fib|/app.js|3|baseline");
}

TEST(V8CodeNames, AMarkGivesTheCompiler) {
  EXPECT_EQ(ParseCodeName("JS:~fib /app.js:3:13", false).compiler, JsCompiler::kNone);
  EXPECT_EQ(ParseCodeName("JS:^fib /app.js:3:13", false).compiler, JsCompiler::kSparkplug);
  EXPECT_EQ(ParseCodeName("JS:o+'fib /app.js:3:13", false).compiler, JsCompiler::kMaglev);
  EXPECT_EQ(ParseCodeName("JS:*fib /app.js:3:13", false).compiler, JsCompiler::kTurbofan);
}

TEST(V8CodeNames, NamesAndFilesMayHaveSpacesAndColons) {
  EXPECT_EQ(Parsed("JS:*get length /my app/a:b.js:12:3"), "get length|/my app/a:b.js|12|optimized");
  EXPECT_EQ(Parsed("JS:* node:internal/util:9:1"), "|node:internal/util|9|optimized");
  EXPECT_EQ(Parsed("Script:^ file:///a.mjs:1:1"), "(top level)|file:///a.mjs|1|baseline");
}

TEST(V8CodeNames, WebAssemblyLosesItsIndexAndCompiler) {
  EXPECT_EQ(Parsed("JS:add-two-7-liftoff", true), "add-two||0|baseline");
  EXPECT_EQ(Parsed("JS:add-0-turbofan", true), "add||0|optimized");
}

TEST(V8CodeNames, RegularExpressionsHaveOneSpellingInEveryVersion) {
  EXPECT_EQ(Parsed("RegExp:a:'b"), "RegExp:a:'b||0|stub");
  EXPECT_EQ(Parsed("RegExp.> src: 'a:'b' flags: 'g'"), "RegExp:a:'b||0|stub");
}

TEST(V8CodeNames, AnythingElseIsKeptAsItIs) {
  EXPECT_EQ(Parsed("Builtin:Add"), "Builtin:Add||0|stub");
  EXPECT_EQ(Parsed("JS"), "JS||0|stub");
  EXPECT_EQ(Parsed("JS:"), "||0|baseline");
  EXPECT_EQ(Parsed(""), "||0|stub");
}

}  // namespace
}  // namespace vmp::v8_adapter
