#include "jit_test_vm/language/lexer.h"

#include <algorithm>
#include <array>

namespace jit_test_vm {
namespace {

using namespace std::string_view_literals;

constexpr std::array kKeywords = {"else"sv, "fn"sv, "if"sv, "let"sv, "return"sv, "while"sv};
constexpr std::array kPairs = {"=="sv, "!="sv, "<="sv, ">="sv, "&&"sv, "||"sv};
constexpr std::string_view kSingles = "(){},;=<>+-*/%!";
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsWordCharacter(char c) {
  return IsDigit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> Run() {
    if (rest_.starts_with("\xff\xfe") || rest_.starts_with("\xfe\xff") ||
        rest_.substr(0, 2).find('\0') != std::string_view::npos) {
      throw CompileError{at_, "the file is UTF-16 or binary; save it as UTF-8 text"};
    }
    std::vector<Token> tokens;
    // The end is placed after the last token, so that trailing blank lines do not move an error.
    SourcePosition end = at_;
    for (SkipBlanks(); !rest_.empty(); SkipBlanks()) {
      tokens.push_back(NextToken());
      end = at_;
    }
    tokens.push_back({Token::Kind::kEnd, "", end});
    return tokens;
  }

 private:
  void SkipBlanks() {
    while (!rest_.empty()) {
      if (rest_[0] == '\n' || rest_[0] == '\r') {
        Take(rest_.starts_with("\r\n") ? 2 : 1);
        at_ = {at_.line + 1, 1};
      } else if (rest_.starts_with("//")) {
        Take(rest_.find_first_of("\r\n"));
      } else if (rest_[0] == ' ' || rest_[0] == '\t' || rest_[0] == '\f') {
        Take(1);
      } else if (rest_.starts_with(kNoBreakSpace)) {
        rest_.remove_prefix(kNoBreakSpace.size());
        ++at_.column;
      } else if (rest_.starts_with(kByteOrderMark)) {
        rest_.remove_prefix(kByteOrderMark.size());
      } else {
        return;
      }
    }
  }

  Token NextToken() {
    const SourcePosition start = at_;
    if (IsWordCharacter(rest_[0])) {
      const auto length = std::ranges::find_if_not(rest_, IsWordCharacter) - rest_.begin();
      const std::string_view word = Take(static_cast<size_t>(length));
      if (IsDigit(word[0])) return {Token::Kind::kInteger, word, start, ParseInteger(word, start)};
      const bool is_keyword = std::ranges::count(kKeywords, word) > 0;
      return {is_keyword ? Token::Kind::kSymbol : Token::Kind::kName, word, start};
    }
    if (std::ranges::count(kPairs, rest_.substr(0, 2)) > 0)
      return {Token::Kind::kSymbol, Take(2), start};
    if (kSingles.find(rest_[0]) != std::string_view::npos)
      return {Token::Kind::kSymbol, Take(1), start};

    const auto byte = static_cast<uint8_t>(rest_[0]);
    throw CompileError{start, byte > ' ' && byte < 0x7f
                                  ? "unexpected character " + Quoted(rest_.substr(0, 1))
                                  : "unexpected byte " + vmp::ToHex(byte)};
  }

  static int64_t ParseInteger(std::string_view word, SourcePosition at) {
    int64_t value = 0;
    for (const char c : word) {
      if (c == '_') continue;
      if (!IsDigit(c)) throw CompileError{at, "a number may hold only digits and '_'"};
      if (value > (kMaxInteger - (c - '0')) / 10) {
        throw CompileError{at, "the largest number is " + std::to_string(kMaxInteger)};
      }
      value = value * 10 + (c - '0');
    }
    return value;
  }

  std::string_view Take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    at_.column += static_cast<uint32_t>(taken.size());
    return taken;
  }

  std::string_view rest_;
  SourcePosition at_{1, 1};
};

}  // namespace

std::vector<Token> Tokenize(std::string_view source) { return Lexer(source).Run(); }

}  // namespace jit_test_vm
