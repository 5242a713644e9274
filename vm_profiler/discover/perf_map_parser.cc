#include <charconv>

#include "vm_profiler/discover/listing.h"

namespace vmp::internal {
namespace {

constexpr std::string_view kBlanks = " \t\r";
constexpr size_t kLongestLine = size_t{1} << 20;

void SkipBlanks(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks)));
}

// Removes a hexadecimal number and the blanks after it from the start of `text`, and returns the
// number.
std::optional<uint64_t> TakeNumber(std::string_view& text) {
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  uint64_t number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number, 16);
  text = {end, text.end()};
  if (failure != std::errc() || (!text.empty() && kBlanks.find(text[0]) == std::string_view::npos))
    return std::nullopt;
  SkipBlanks(text);
  return number;
}

std::optional<ListedCode> ParseLine(std::string_view line) {
  if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
  line = line.substr(0, line.find_last_not_of(kBlanks) + 1);
  SkipBlanks(line);
  const std::optional<uint64_t> start = TakeNumber(line);
  const std::optional<uint64_t> size = start ? TakeNumber(line) : std::nullopt;
  if (!start || !size) return std::nullopt;
  return ListedCode{{{Address(*start), *size}, {std::string(line)}, Tier::kJit}};
}

}  // namespace

std::vector<ListedCode> ParsePerfMap(std::string& unread) {
  std::vector<ListedCode> listed;
  size_t start = 0;
  for (size_t end = 0; (end = unread.find('\n', start)) != std::string::npos; start = end + 1) {
    if (auto code = ParseLine(std::string_view(unread).substr(start, end - start)))
      listed.push_back(std::move(*code));
  }
  unread.erase(0, start);
  if (unread.size() > kLongestLine) unread.resize(kLongestLine);
  return listed;
}

}  // namespace vmp::internal
