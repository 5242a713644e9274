#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace vmp::internal {

// Splits an expression of a FrameChain into words, numbers, quoted texts and operators.
class ChainTokens {
 public:
  explicit ChainTokens(std::string_view source = {}) : rest_(source) { Take(); }

  static bool IsDigit(char c) { return c >= '0' && c <= '9'; }
  static bool IsInWord(char c) {
    return IsDigit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  }
  static bool IsName(std::string_view token) {
    return !token.empty() && !IsDigit(token[0]) && std::ranges::all_of(token, IsInWord);
  }

  // It views the source, and is empty at the end.
  std::string_view next() const { return next_; }

  std::string_view Take() {
    const std::string_view taken = next_;
    SkipSpaceAndComments();
    next_ = rest_.substr(0, SizeOfToken());
    rest_.remove_prefix(next_.size());
    return taken;
  }
  bool TakeIf(std::string_view token) {
    if (next_ != token) return false;
    Take();
    return true;
  }

 private:
  void SkipTo(size_t index) { rest_.remove_prefix(std::min(index, rest_.size())); }

  void SkipSpaceAndComments() {
    for (;;) {
      SkipTo(rest_.find_first_not_of(" \t\r\n"));
      if (!rest_.starts_with("//")) return;
      SkipTo(rest_.find('\n'));
    }
  }

  size_t SizeOfToken() const {
    constexpr std::array<std::string_view, 8> kPairs = {
        "==", "!=", "<=", ">=", "<<", ">>", "&&", "||"};
    if (rest_.starts_with('"')) return std::min(rest_.find('"', 1), rest_.size()) + 1;
    if (std::ranges::count(kPairs, rest_.substr(0, 2)) > 0) return 2;
    return std::max<size_t>(
        1, static_cast<size_t>(std::ranges::find_if_not(rest_, IsInWord) - rest_.begin()));
  }

  std::string_view rest_;
  std::string_view next_;
};

}  // namespace vmp::internal
