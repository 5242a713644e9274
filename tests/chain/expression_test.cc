// The language of a FrameChain's expressions.
#include <sys/mman.h>

#include <random>

#include "tests/support/results.h"
#include "vm_profiler/chain/compiler.h"
#include "vm_profiler/chain/evaluator.h"

namespace vmp::internal {
namespace {

// The expression under test is the chain's `head`.
FrameChain ChainWith(const std::string& expression, const void* data = nullptr) {
  return {.constants = {{"DATA", Address::Of(data).value()}},
          .head = expression,
          .next = "0",
          .function = "0",
          .stack_address = "0",
          .name = "decimal(0)"};
}

struct Outcome {
  std::optional<int64_t> value;
  std::string text;
};

Outcome RunProgram(const ChainProgram& program) {
  Registers registers;
  registers.Set(cpu::kStackPointer, Address(0x5000));
  LocalChainMemory memory;
  std::string room(16, ' ');
  ChainText text(room);
  const auto value = ChainEvaluator(program, registers, memory).Evaluate(ChainField::kHead, text);
  room.resize(text.Finish());
  return {value, room};
}

Outcome Evaluate(const std::string& expression, const void* data = nullptr) {
  return RunProgram(*CompileChain(ChainWith(expression, data)).value());
}

TEST(ChainExpressions, CalculateAsCDoes) {
  const std::vector<std::pair<std::string, int64_t>> cases = {
      {"1 + 2 * 3 - 4", 3},
      {"10 - 3 - 2", 5},
      {"-7 / 2", -3},
      {"-7 % 4", -3},
      {"1 << 4 | 3 & 6 ^ 1", 19},
      {"-1 >> 60", 15},
      {"1 << 64", 0},
      {"~5 + !0 + !7", -5},
      {"-1 < 0 == 2 >= 2", 1},
      {"(3 <= 2) + (3 > 2) * 2 + (3 != 2) * 4", 6},
      {"5 && 7", 1},
      {"0 || 9", 1},
      {"0 && [0]", 0},
      {"1 || [0]", 1},
      {"0 ? 1 : 2 ? 3 : 4", 3},
      {"0x7fffffffffffffff", INT64_MAX},
      {"18446744073709551615", -1},
      {"a = b = 3; a + b;", 6},
      {"if (0) { 1 } else if (0) { 2 } else { 3 }", 3},
      {"if (0) { 1 }", 0},
      {"n = 4; while (n) { sum = sum + n; n = n - 1 } sum", 10},
      {"stack_pointer", 0x5000},
      {"1 + // one\r\n\t2\r\n", 3}};
  for (const auto& [expression, value] : cases)
    EXPECT_EQ(Evaluate(expression).value, value) << expression;
}

TEST(ChainExpressions, LoadEachWidth) {
  const uint64_t word = 0x1122'3344'8899'aabb;
  EXPECT_EQ(Evaluate("[DATA]", &word).value, word);
  EXPECT_EQ(Evaluate("u8[DATA + 1]", &word).value, 0xaa);
  EXPECT_EQ(Evaluate("u16[DATA + 1]", &word).value, 0x99aa);
  EXPECT_EQ(Evaluate("u32[DATA]", &word).value, 0x8899aabb);
  EXPECT_EQ(Evaluate("i8[DATA]", &word).value, -0x45);
  EXPECT_EQ(Evaluate("i16[DATA]", &word).value, -0x5545);
  EXPECT_EQ(Evaluate("i32[DATA]", &word).value, -0x77665545);
}

TEST(ChainExpressions, GiveText) {
  EXPECT_EQ(Evaluate("text(DATA); text(\"-\"); text(DATA, 2); decimal(-12)", "abc").text,
            "abc-ab-12");
  EXPECT_EQ(Evaluate("character(65); character(0xe9); character(0x20ac); character(0x1f600)").text,
            "Aé€😀");
  EXPECT_EQ(Evaluate("text(DATA)", "ab€€€€€€€").text, "ab€€€...");
}

TEST(ChainExpressions, FailRatherThanFaultOrHang) {
  const auto page = static_cast<size_t>(getpagesize());
  auto* pages = static_cast<char*>(
      mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::fill_n(pages, page, 'x');
  ASSERT_EQ(mprotect(pages + page, page, PROT_NONE), 0);
  const char* near_end = pages + page - 4;
  EXPECT_EQ(Evaluate("u32[DATA] + readable(DATA) + readable(DATA - 4)", near_end).value,
            0x78787879);
  for (const char* expression :
       {"[DATA]", "u8[DATA + 4]", "[0]", "[-8]", "text(DATA)", "text(DATA, 5)", "text(DATA, -1)",
        "character(0x110000)", "require(0)", "1 / 0", "(1 << 63) % -1", "while (1) { 0 }"})
    EXPECT_EQ(Evaluate(expression, near_end).value, std::nullopt) << expression;
  EXPECT_EQ(Evaluate("text(DATA, 3)", "a\0b").value, std::nullopt);
  munmap(pages, 2 * page);
}

TEST(ChainExpressions, AMistakeIsNamedWithItsPlace) {
  std::string many_variables;
  for (int i = 0; i < 28; ++i) many_variables += "v" + std::to_string(i) + " = 0;";
  std::string too_long = "1";
  for (int i = 0; i < 3000; ++i) too_long += " + 1";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[DATA + 8", "`head`, at 1:10: expected `]`, but found the end"},
      {"1 +\n  NEXT", "at 2:3: `NEXT` is not a constant, and is never assigned to"},
      {"DATA = 1", "`DATA` cannot be assigned to"},
      {"frame = 1", "`frame` cannot be assigned to"},
      {"1 2", "expected the end, but found `2`"},
      {"12x", "`12x` is not a number"},
      {"0x10000000000000000", "is not a number"},
      {"u64[0]", "`u64` is not one of u8"},
      {"strlen(0)", "`strlen` is not a function"},
      {"text(\"a)", "no closing quote"},
      {" // nothing", "has no `head`"},
      {std::string(100'000, '('), "nested too deeply"},
      {many_variables, "at most 27 variables"},
      {too_long, "too long"}};
  for (const auto& [expression, message] : cases)
    EXPECT_THAT(CompileChain(ChainWith(expression)), FailsWith(message));
  FrameChain nameless = ChainWith("0");
  nameless.name = "[function]";
  EXPECT_THAT(CompileChain(nameless), FailsWith("`name` gives no text"));
  for (const char* name : {"DATA", "frame", "stack_pointer", "a-b", ""}) {
    FrameChain chain = ChainWith("0");
    chain.constants.push_back({name, 1});
    EXPECT_THAT(CompileChain(chain), FailsWith("the frame chain's constant")) << name;
  }
}

// Another process's program is read from memory that it can overwrite.
TEST(ChainExpressions, DamagedSourceAndDamagedProgramsDoNoHarm) {
  const std::string source =
      "n = u8[DATA] % 5; while (n > 0 && !0) { text(DATA, n); n = n - 1 } if (n) { [n] } else { n "
      "? 1 : decimal(2) }";
  std::mt19937 random(1);
  int compiled = 0;
  int succeeded = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string changed = source;
    changed[random() % changed.size()] = source[random() % source.size()];
    auto program = CompileChain(ChainWith(changed, "some text"));
    if (!program.ok()) continue;
    ++compiled;
    auto* bytes = reinterpret_cast<uint8_t*>(program.value().get());
    for (int change = 0; change < round % 8; ++change)
      bytes[random() % 400] = static_cast<uint8_t>(random() % 48);
    succeeded += RunProgram(*program.value()).value ? 1 : 0;
  }
  EXPECT_GT(succeeded, 50);
  EXPECT_LT(succeeded, compiled);
}

}  // namespace
}  // namespace vmp::internal
