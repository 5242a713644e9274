#include "vm_profiler/outside/code/runtime_names.h"

#include <regex.h>

#include <charconv>
#include <map>

#include "vm_profiler/images/image.h"

namespace vmp::internal {
namespace {

// Matching takes more than linear time, and no runtime's own names are this long.
constexpr size_t kLongestParsedName = 2000;

using Groups = std::array<regmatch_t, 10>;

// The patterns are constants, so each is compiled once and kept.
bool MatchesForm(const char* pattern, const std::string& text, Groups& groups) {
  thread_local auto& compiled = *new std::map<const char*, regex_t>;
  const auto [entry, is_new] = compiled.try_emplace(pattern);
  if (is_new && regcomp(&entry->second, pattern, REG_EXTENDED) != 0) {
    compiled.erase(entry);
    return false;
  }
  return regexec(&entry->second, text.c_str(), groups.size(), groups.data(), 0) == 0;
}

std::string Expand(std::string_view form, const std::string& text, const Groups& groups) {
  if (form.empty()) return "";
  const regmatch_t& group = groups.at(static_cast<size_t>(form[1] - '0'));
  if (group.rm_so < 0) return "";
  return {text.begin() + group.rm_so, text.begin() + group.rm_eo};
}

}  // namespace

const Runtime* RuntimeOf(const Target& target) {
  const Runtime* runtime = nullptr;
  target.ForEachMapping([&runtime](const MappedRange& mapped) {
    runtime = FindRuntime(std::string(FileName(mapped.path)).c_str());
    return runtime == nullptr;
  });
  return runtime;
}

Tier ParseListedName(const Runtime& runtime, SourceFunction& function) {
  if (function.name.size() > kLongestParsedName) return Tier::kJit;
  const std::string listed = function.name;
  Groups groups{};
  for (const NamePattern& form : runtime.names) {
    if (!MatchesForm(form.pattern, listed, groups)) continue;
    function.name = Expand(form.function, listed, groups);
    if (function.name.empty()) function.name = "(anonymous)";
    if (!form.file.empty()) {
      function.file = Expand(form.file, listed, groups);
      const std::string line = Expand(form.line, listed, groups);
      std::from_chars(line.data(), line.data() + line.size(), function.line);
    }
    return form.tier;
  }
  return Tier::kJit;
}

}  // namespace vmp::internal
