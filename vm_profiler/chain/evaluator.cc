#include "vm_profiler/chain/evaluator.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <string_view>
#include <utility>

namespace vmp::internal {
namespace {

using enum ChainOp;

constexpr int32_t kMostStepsOfExpression = 1'000'000;
constexpr uint64_t kLongestText = 65536;  // A longer one is taken for junk.

static_assert(std::endian::native == std::endian::little, "a narrow load fills a word's low bytes");

std::optional<uint64_t> Calculate(ChainOp op, uint64_t left, uint64_t right) {
  const auto signed_left = static_cast<int64_t>(left);
  const auto signed_right = static_cast<int64_t>(right);
  switch (op) {
    case kAdd:
      return left + right;
    case kSubtract:
      return left - right;
    case kMultiply:
      return left * right;
    case kDivide:
    case kRemainder:
      if (right == 0 || (signed_left == INT64_MIN && signed_right == -1)) return std::nullopt;
      return op == kDivide ? signed_left / signed_right : signed_left % signed_right;
    case kAnd:
      return left & right;
    case kOr:
      return left | right;
    case kXor:
      return left ^ right;
    case kShiftLeft:
      return right < 64 ? left << right : 0;
    case kShiftRight:
      return right < 64 ? left >> right : 0;
    case kEqual:
      return left == right;
    case kNotEqual:
      return left != right;
    case kLess:
      return signed_left < signed_right;
    case kLessOrEqual:
      return signed_left <= signed_right;
    case kGreater:
      return signed_left > signed_right;
    case kGreaterOrEqual:
      return signed_left >= signed_right;
    default:
      return std::nullopt;
  }
}

uint64_t SignExtended(uint64_t value, uint32_t size) {
  const uint32_t unused_bits = (64 - 8 * size) % 64;
  return static_cast<uint64_t>(static_cast<int64_t>(value << unused_bits) >> unused_bits);
}

bool AppendCharacter(uint64_t code_point, ChainText& text) {
  if (code_point == 0 || code_point > 0x10ffff) return false;
  if (code_point < 0x80) {
    text.Append(static_cast<uint8_t>(code_point));
    return true;
  }
  int later_bytes = 1;
  if (code_point >= 0x800) later_bytes = code_point < 0x10000 ? 2 : 3;
  text.Append(static_cast<uint8_t>(0xff80U >> later_bytes | code_point >> 6 * later_bytes));
  while (later_bytes-- > 0) text.Append(0x80 | (code_point >> 6 * later_bytes & 0x3f));
  return true;
}

[[gnu::noinline]] void AppendDecimal(uint64_t value, ChainText& text) {
  std::array<char, 20> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), static_cast<int64_t>(value)).ptr;
  for (const char digit : std::string_view(digits.data(), end))
    text.Append(static_cast<uint8_t>(digit));
}

size_t BytesToEndOfPage(Address address) {
  return kSmallestPageSize - address.value() % kSmallestPageSize;
}

}  // namespace

size_t ChainText::Finish() {
  constexpr std::string_view kEllipsis = "...";
  if (size_ <= room_.size()) return size_;
  size_t kept = room_.size() - kEllipsis.size();
  while (kept > 0 && (room_[kept] & 0xc0) == 0x80) --kept;  // No character is cut in half.
  std::ranges::copy(kEllipsis, &room_[kept]);
  return kept + kEllipsis.size();
}

bool ChainEvaluator::Load(Address address, std::span<uint8_t> bytes) {
  const size_t first = std::min(bytes.size(), BytesToEndOfPage(address));
  return memory_.LoadInPage(address, bytes.first(first)) &&
         (first == bytes.size() || memory_.LoadInPage(address + first, bytes.subspan(first)));
}

// No name has a NUL within its size, so one shows that the memory holds something else by now.
bool ChainEvaluator::AppendText(Address address, std::optional<uint64_t> size, ChainText& text) {
  if (size > kLongestText) return false;
  std::array<uint8_t, 32> buffer{};
  for (uint64_t left = size.value_or(kLongestText); left > 0;) {
    const auto part =
        std::span(buffer).first(std::min({buffer.size(), left, BytesToEndOfPage(address)}));
    steps_left_ -= static_cast<int32_t>(part.size());
    if (steps_left_ < 0 || !memory_.LoadInPage(address, part)) return false;
    for (const uint8_t byte : part) {
      if (byte == 0) return !size;
      text.Append(byte);
    }
    address = address + part.size();
    left -= part.size();
  }
  return size.has_value();
}

// Every index is taken modulo its array's size, so that a damaged program can do no harm.
std::optional<uint64_t> ChainEvaluator::Evaluate(ChainField field, ChainText& text) {
  std::array<uint64_t, kChainStackDepth> beneath{};
  size_t depth = 0;
  uint64_t top = 0;
  const auto push = [&](uint64_t value) {
    beneath[depth++ % beneath.size()] = std::exchange(top, value);
  };
  const auto pop = [&] { return std::exchange(top, beneath[--depth % beneath.size()]); };

  const int32_t give_up_at = std::max(0, steps_left_ - kMostStepsOfExpression);
  for (uint32_t next = program_.starts[Raw(field)]; --steps_left_ > give_up_at;) {
    const ChainInstruction in = program_.code[next++ % program_.code.size()];
    bool succeeded = true;
    switch (in.op) {
      case kReturn:
        return top;
      case kConstant:
        push(in.operand);
        break;
      case kShiftIn:
        top = top << ChainInstruction::kOperandBits | in.operand;
        break;
      case kVariable:
        push(variables_[in.operand % variables_.size()]);
        break;
      case kRegister:
        push(registers_.Get(static_cast<Register>(in.operand % cpu::kRegisterCount))
                 .value_or(Address())
                 .value());
        break;
      case kAssign:
        variables_[in.operand % variables_.size()] = top;
        break;
      case kDrop:
        pop();
        break;
      case kJump:
        next = in.operand;
        break;
      case kJumpIfZero:
        if (pop() == 0) next = in.operand;
        break;
      case kLoad:
      case kReadable: {
        uint64_t value = 0;
        const size_t size =
            in.op == kLoad ? std::min<size_t>(in.operand, sizeof value) : sizeof value;
        const bool is_loaded = Load(Address(top), {reinterpret_cast<uint8_t*>(&value), size});
        succeeded = is_loaded || in.op == kReadable;
        top = in.op == kLoad ? value : static_cast<uint64_t>(is_loaded);
        break;
      }
      case kSignExtend:
        top = SignExtended(top, in.operand);
        break;
      case kRequire:
        succeeded = top != 0;
        break;
      case kText: {
        const uint64_t size = pop();
        succeeded = AppendText(Address(std::exchange(top, 0)), size, text);
        break;
      }
      case kTerminatedText:
        succeeded = AppendText(Address(std::exchange(top, 0)), std::nullopt, text);
        break;
      case kByte:
        text.Append(static_cast<uint8_t>(in.operand));
        break;
      case kCharacter:
        succeeded = AppendCharacter(std::exchange(top, 0), text);
        break;
      case kDecimal:
        AppendDecimal(std::exchange(top, 0), text);
        break;
      case kNot:
        top = static_cast<uint64_t>(top == 0);
        break;
      default: {
        const uint64_t right = pop();
        const std::optional<uint64_t> result = Calculate(in.op, top, right);
        succeeded = result.has_value();
        top = result.value_or(0);
      }
    }
    if (!succeeded) break;
  }
  return std::nullopt;
}

}  // namespace vmp::internal
