#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <regex>

#include "tests/support/command.h"

namespace vmp::test {
namespace {

std::string WithoutIndentation(const std::string& text) {
  return std::regex_replace(text, std::regex("(^|\n) +"), "$1");
}

// Returns how many blocks of code the guide has.
int ExpectBlocksAreInExample(const std::string& guide_path, const std::string& example_path) {
  const std::string guide = ReadFile(guide_path);
  const std::string example = WithoutIndentation(ReadFile(example_path));
  const std::string opening = example_path.ends_with(".c") ? "```c\n" : "```cpp\n";
  int blocks = 0;
  for (size_t at = guide.find(opening); at != std::string::npos; at = guide.find(opening, at)) {
    at += opening.size();
    EXPECT_THAT(example, testing::HasSubstr(
                             WithoutIndentation(guide.substr(at, guide.find("```", at) - at))));
    ++blocks;
  }
  return blocks;
}

TEST(EmbeddingGuide, EachBlockOfCodeIsPartOfTheExample) {
  EXPECT_GE(ExpectBlocksAreInExample("docs/embedding.md", "docs/embedding_example.cc"), 5);
  EXPECT_GE(ExpectBlocksAreInExample("docs/interpreters.md", "docs/interpreter_example.c"), 3);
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
