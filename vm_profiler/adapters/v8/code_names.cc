#include "vm_profiler/adapters/v8/code_names.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace vmp::v8_adapter {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Removes `separator` and a number from the end of `text`, and returns the number. If `text` does
// not end that way, leaves it unchanged.
std::optional<uint32_t> TakeLastNumber(std::string_view& text, char separator) {
  const size_t at = text.rfind(separator);
  uint32_t number = 0;
  if (at == kNowhere || at + 1 == text.size() ||
      std::from_chars(&text[at + 1], text.end(), number).ptr != text.end())
    return std::nullopt;
  text = text.substr(0, at);
  return number;
}

// Finds the space between a function's name and its file. Either may contain spaces, so this first
// looks for the usual beginnings of a path or a URL.
size_t FindSpaceBeforeFile(std::string_view text) {
  size_t first = kNowhere;
  for (const std::string_view start : {" /", " node:", " file:", " http:", " https:", " data:"})
    first = std::min(first, text.find(start));
  return first != kNowhere ? first : text.rfind(' ');
}

JsCompiler CompilerMarkedIn(std::string_view text) {
  if (text.starts_with('^')) return JsCompiler::kSparkplug;
  if (text.starts_with('+')) return JsCompiler::kMaglev;
  return text.starts_with('*') ? JsCompiler::kTurbofan : JsCompiler::kNone;
}

CodeName ParseWasmName(std::string_view text) {
  for (const auto& [suffix, tier] : {std::pair(std::string_view("-liftoff"), Tier::kBaseline),
                                     {"-turbofan", Tier::kOptimized}}) {
    if (!text.ends_with(suffix)) continue;
    text.remove_suffix(suffix.size());
    TakeLastNumber(text, '-');
    return {{std::string(text)}, tier};
  }
  return {{std::string(text)}};
}

}  // namespace

CodeName ParseCodeName(std::string_view logged, bool is_wasm) {
  constexpr auto kScriptTags =
      std::to_array<std::string_view>({"JS", "Function", "LazyCompile", "Script", "Eval"});
  // Later versions log "RegExp.> src: 'a+' flags: 'g'" where earlier ones log "RegExp:a+".
  constexpr std::string_view kPatternStart = " src: '";
  if (const size_t start = logged.find(kPatternStart);
      logged.starts_with("RegExp.") && start != kNowhere) {
    const std::string_view pattern = logged.substr(start + kPatternStart.size());
    return {{"RegExp:" + std::string(pattern.substr(0, pattern.rfind("' flags: '")))}};
  }
  const std::string_view tag = logged.substr(0, logged.find(':'));
  if (tag == logged || std::ranges::count(kScriptTags, tag) == 0) return {{std::string(logged)}};
  std::string_view text = logged.substr(tag.size() + 1);
  if (is_wasm) return ParseWasmName(text);

  // Code for on-stack replacement has an "o" before the mark of its tier.
  if (text.starts_with("o+") || text.starts_with("o*")) text.remove_prefix(1);
  CodeName name{
      .tier = text.starts_with('*') || text.starts_with('+') ? Tier::kOptimized : Tier::kBaseline,
      .is_javascript = true,
      .compiler = CompilerMarkedIn(text)};
  if (text.find_first_of("~^+*") == 0) text.remove_prefix(text.substr(1).starts_with('\'') ? 2 : 1);
  if (TakeLastNumber(text, ':')) name.function.line = TakeLastNumber(text, ':').value_or(0);
  const size_t space = FindSpaceBeforeFile(text);
  name.function.name = text.substr(0, space);
  if (space != kNowhere) name.function.file = text.substr(space + 1);
  if (name.function.name.empty() && (tag == "Script" || tag == "Eval"))
    name.function.name = "(top level)";
  return name;
}

}  // namespace vmp::v8_adapter
