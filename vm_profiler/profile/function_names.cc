#include "vm_profiler/profile/function_names.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <cctype>
#include <functional>

namespace vmp::internal {
namespace {

bool IsInIdentifier(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// The size of the bracketed group with which `text` begins, or of all of it if that is not closed.
// Within parentheses, angle brackets may be comparisons.
size_t SizeOfGroup(std::string_view text) {
  int others = 0;
  int angles = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '(' || c == '[' || c == '{') ++others;
    if (c == ')' || c == ']' || c == '}') --others;
    if (others == 0 && c == '<') ++angles;
    if (others == 0 && c == '>' && text[i - 1] != '-') --angles;
    if (others <= 0 && angles <= 0) return i + 1;
  }
  return text.size();
}

// The size of the name with which `text` begins, such as "operator<<" or "operator new[]".
size_t SizeOfOperator(std::string_view text) {
  constexpr size_t kKeyword = std::string_view("operator").size();
  if (text.substr(kKeyword).starts_with("()")) return kKeyword + 2;
  const bool is_word = text[kKeyword] == ' ';
  const size_t end = is_word ? text.find_first_of("(<", kKeyword)
                             : text.find_first_not_of("+-*/%^&|~!=<>,[]", kKeyword);
  return std::min(end, text.size());
}

bool BeginsWithOperator(std::string_view text, std::string_view before) {
  constexpr std::string_view kKeyword = "operator";
  return text.size() > kKeyword.size() && text.starts_with(kKeyword) &&
         !IsInIdentifier(text[kKeyword.size()]) && (before.empty() || before.ends_with("::"));
}

// What stands for a bracketed group in a short name. `before` is what has been kept so far.
std::string_view RemainsOf(std::string_view group, std::string_view before) {
  if (group.starts_with("{lambda")) return "{lambda}";
  // Rust's {{closure}}, and the receiver in Go's main.(*T).f
  if (group[0] == '{' || before.ends_with('.')) return group;
  // The type in Rust's <T as Trait>::f
  if (group[0] == '<' && before.empty()) return group.substr(1, group.find_first_of("<> ", 1) - 1);
  return "";
}

std::string Shorten(std::string_view name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string kept;
  bool has_had_parameters = false;
  while (!name.empty()) {
    size_t taken = 1;
    if (name.starts_with(kAnonymous)) {
      taken = kAnonymous.size();
    } else if (BeginsWithOperator(name, kept)) {
      taken = SizeOfOperator(name);
      kept += name.substr(0, taken);
      if (name.substr(taken).starts_with(" <")) ++taken;
    } else if (std::string_view("(<[{").find(name[0]) != std::string_view::npos) {
      taken = SizeOfGroup(name);
      has_had_parameters |= name[0] == '(' && !kept.empty() && !kept.ends_with("decltype");
      kept += RemainsOf(name.substr(0, taken), kept);
    } else if (name[0] != ' ') {
      kept += name[0];
    } else if (has_had_parameters) {
      taken = std::min(name.find("::"), name.size());  // Qualifiers, such as "const &".
    } else {
      kept.clear();  // It was the return type.
    }
    name.remove_prefix(taken);
  }
  return kept;
}

bool EndsWithScopes(std::string_view whole, std::string_view end) {
  return whole.ends_with(end) &&
         (whole.size() == end.size() || whole.substr(0, whole.size() - end.size()).ends_with("::"));
}

}  // namespace

std::string ShortName(const Profile::Function& function) {
  // Other tools' files have native frames with names such as "GC Thread".
  const bool is_compiled =
      function.name.find("::") != std::string::npos || function.name.find('(') != std::string::npos;
  if (function.kind != Profile::Function::Kind::kNative || !is_compiled) return function.name;
  const std::string shortened = Shorten(function.name);
  return shortened.empty() ? function.name : shortened;
}

Result<std::vector<bool>> FindFunctions(const Profile& profile, std::string_view name) {
  using Function = Profile::Function;
  const auto shown = [](const Function& function) {
    return function.name.empty() ? "(anonymous)" : function.name;
  };
  const std::array<std::function<bool(const Function&)>, 3> tests = {
      [&](const Function& function) { return shown(function) == name; },
      [&](const Function& function) { return EndsWithScopes(ShortName(function), name); },
      [&](const Function& function) {
        return shown(function) + ':' + std::to_string(function.line) == name;
      }};
  for (const auto& is_meant : tests) {
    std::vector<bool> found(profile.functions.size());
    for (size_t i = 0; i < found.size(); ++i) found[i] = is_meant(profile.functions[i]);
    if (std::ranges::count(found, true) > 0) return found;
  }
  std::set<std::string> similar;
  for (const Function& function : profile.functions) {
    if (std::string short_name = ShortName(function); boost::icontains(short_name, name))
      similar.insert(std::move(short_name));
  }
  return NotFoundAmong("no function is named '" + std::string(name) + "'", similar);
}

Error NotFoundAmong(const std::string& message, const std::set<std::string>& names) {
  constexpr size_t kMostListed = 8;
  constexpr size_t kLongestName = 80;
  std::string list;
  size_t count = 0;
  for (const std::string& name : names) {
    list += count == 0 ? "; the profile has " : ", ";
    if (++count > kMostListed) {
      list += "and " + std::to_string(names.size() - kMostListed) + " more";
      break;
    }
    list += name.substr(0, kLongestName);
  }
  return {ErrorCode::kNotFound, message + list};
}

}  // namespace vmp::internal
