#include "codemap/pdata/import.h"

#include <algorithm>
#include <vector>

#include "codemap/pdata/epilogue.h"

namespace vmp::pdata {
namespace {

// Fills `buffer` with the code from `begin` to `end` and kLongestEpilogue bytes on either side,
// since a compiler may split a function in the middle of an epilogue. A margin that reaches outside
// the section, or outside a JIT's pages, is cut back to the function, and the rest left as zeros.
bool ReadWithMargins(const ImageBytes& image, RuntimeFunction function, Rva begin, Rva end,
                     std::span<uint8_t> buffer) {
  if (Raw(begin) >= kLongestEpilogue &&
      image.Read(static_cast<Rva>(Raw(begin) - kLongestEpilogue), buffer))
    return true;
  std::ranges::fill(buffer, 0);
  const size_t before = std::min(begin - function.begin, kLongestEpilogue);
  const size_t after = std::min(function.end - end, kLongestEpilogue);
  return image.Read(static_cast<Rva>(Raw(begin) - before),
                    buffer.subspan(kLongestEpilogue - before, before + (end - begin) + after));
}

}  // namespace

std::optional<UnwindRule> ReadRule(const ImageBytes& image, RuntimeFunction function, Rva address) {
  if (address < function.begin || address >= function.end) return std::nullopt;
  const std::optional<BuiltFrame> frame = ReadFrame(image, function, address);
  std::array<uint8_t, 2 * kLongestEpilogue + 1> code{};
  if (!frame || !ReadWithMargins(image, function, address, address + 1, code)) return std::nullopt;
  return RuleInEpilogue(*frame, code, kLongestEpilogue).value_or(frame->rule);
}

UnwindTable ImportFunction(const ImageBytes& image, RuntimeFunction function) {
  if (function.begin >= function.end) return {};
  std::vector<uint8_t> code(function.size() + 2 * kLongestEpilogue);
  if (!ReadWithMargins(image, function, function.begin, function.end, code)) return {};

  UnwindTableBuilder builder;
  std::optional<BuiltFrame> frame;
  std::optional<UnwindRule> last;
  bool is_last_the_frames = false;
  for (uint32_t offset = 0; offset < function.size(); ++offset) {
    if (!frame || frame->is_in_prologue) {
      frame = ReadFrame(image, function, function.begin + offset);
      is_last_the_frames = false;
    }
    if (!frame) return {};
    const std::optional<UnwindRule> leaving =
        RuleInEpilogue(*frame, code, kLongestEpilogue + offset);
    if (!leaving && is_last_the_frames) continue;
    is_last_the_frames = !leaving;
    const UnwindRule& rule = leaving ? *leaving : frame->rule;
    if (rule != last) builder.Add(CodeOffset{offset}, last.emplace(rule));
  }
  Result<UnwindTable> table = builder.Build();
  return table.ok() ? std::move(table).value() : UnwindTable();
}

}  // namespace vmp::pdata
