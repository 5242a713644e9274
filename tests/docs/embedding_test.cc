#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <regex>

#include "tests/support/command.h"

namespace vmp::test {
namespace {

std::string WithoutIndentation(const std::string& text) {
  return std::regex_replace(text, std::regex("(^|\n) +"), "$1");
}

TEST(EmbeddingGuide, EachBlockOfCodeIsPartOfTheExample) {
  const std::string guide = ReadFile("docs/embedding.md");
  const std::string example = WithoutIndentation(ReadFile("docs/embedding_example.cc"));
  constexpr std::string_view kOpening = "```cpp\n";
  int blocks = 0;
  for (size_t at = guide.find(kOpening); at != std::string::npos; at = guide.find(kOpening, at)) {
    at += kOpening.size();
    EXPECT_THAT(example, testing::HasSubstr(
                             WithoutIndentation(guide.substr(at, guide.find("```", at) - at))));
    ++blocks;
  }
  EXPECT_GE(blocks, 5);
}

TEST(EmbeddingGuide, TheExampleGetsAMixedStack) {
  const std::string path = NewDirectory() / "app.folded";
  const CommandResult result = RunCommand("docs/embedding_example " + path);
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, testing::ContainsRegex("Complete stacks: .* \\(100.00%\\)"));
  EXPECT_THAT(ReadFile(path),
              testing::ContainsRegex(";main;.*run \\[interpreted\\];spin \\[baseline\\] [0-9]+"));
}

}  // namespace
}  // namespace vmp::test
