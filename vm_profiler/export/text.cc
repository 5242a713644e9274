#include "vm_profiler/export/text.h"

#include <boost/locale/utf.hpp>
#include <utility>

#include "vm_profiler/profile/function_names.h"
#include "vm_profiler/profile/profile_merger.h"

namespace vmp::internal {
namespace {

constexpr size_t kLongestName = 72;

}  // namespace

std::string ValidUtf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string valid;
  valid.reserve(text.size());
  for (const char* start = text.begin(); start != text.end();) {
    const char* next = start;
    const utf::code_point character = utf::utf_traits<char>::decode(next, text.end());
    if (character == utf::illegal || character == utf::incomplete) {
      valid += "\uFFFD";
      ++start;
    } else {
      valid.append(std::exchange(start, next), next);
    }
  }
  return valid;
}

std::string NameOrAnonymous(std::string_view name) {
  return std::string(name.empty() ? "(anonymous)" : name);
}

std::string OneLineName(std::string_view name) {
  std::string line = ValidUtf8(NameOrAnonymous(name));
  for (char& byte : line) {
    if (static_cast<unsigned char>(byte) < ' ' || byte == '\x7f') byte = ' ';
  }
  return line;
}

std::string Shortened(std::string_view name) {
  std::string line = OneLineName(name);
  if (line.size() <= kLongestName) return line;
  size_t length = kLongestName - 3;
  while ((line[length] & 0xc0) == 0x80) --length;  // Not within a character.
  return line.substr(0, length) + "...";
}

std::string NameAndOrigin(const Profile& profile, const Profile::Function& function,
                          uint32_t line) {
  const std::string name =
      function.name.size() > kLongestName ? ShortName(function) : function.name;
  std::string_view fitting = name;
  while (fitting.size() > kLongestName && fitting.find("::") != std::string_view::npos)
    fitting.remove_prefix(fitting.find("::") + 2);
  std::string text = Shortened(fitting);

  const std::string& path = FileOrModuleOf(profile, function);
  if (path.empty()) return text;
  text.append("  (").append(Shortened(FileName(path)));
  if (line != 0) text.append(":").append(std::to_string(line));
  return text + ')';
}

std::string FrameLabel(const Profile& profile, const Profile::Frame& frame) {
  std::string label = OneLineName(profile[frame.function].name);
  if (frame.tier == Tier::kNative && frame.inline_depth == 0) return label;
  return label.append(" [")
      .append(frame.inline_depth > 0 ? "inlined" : ToString(frame.tier))
      .append("]");
}

std::string ProcessOf(const Profile::Thread& thread) {
  return thread.process_id != 0 ? ProcessLabel(OneLineName(thread.program), thread.process_id) : "";
}

const std::string& FileOrModuleOf(const Profile& profile, const Profile::Function& function) {
  const bool use_module = function.file.empty() && function.module != ModuleIndex::kNone;
  return use_module ? profile[function.module].path : function.file;
}

std::string HexDigits(std::span<const uint8_t> bytes) {
  std::string digits;
  for (const uint8_t byte : bytes) digits += ToHex(0x100U + byte).substr(3);
  return digits;
}

std::string TypeName(const Profile& profile, const Profile::Allocation& block) {
  return block.type != TypeIndex::kNone ? NameOrAnonymous(profile[block.type]) : "(native)";
}

}  // namespace vmp::internal
