#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <regex>
#include <sstream>

#include "tests/support/command.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

CommandResult RunVm(const std::string& arguments) {
  return RunCommand("$EMULATOR jit_test_vm/jit_test_vm " + arguments);
}

std::string Script(const std::string& text) {
  const std::string path = NewDirectory() / "t.vm";
  std::ofstream(path) << text;
  return path;
}

TEST(CommandLine, TheDemosHotStackIsNativeInterpretedJitNativeJit) {
  const std::string path = NewDirectory() / "demo.folded";
  const CommandResult result =
      RunVm("--hz 1000 --profile " + path + " jit_test_vm/examples/mixed_stack.vm");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, "450966\n");
  std::smatch counts;
  ASSERT_TRUE(
      std::regex_search(result.err, counts, std::regex(R"(Complete stacks: (\d+) of (\d+))")))
      << result.err;
  EXPECT_GE(std::stod(counts[1]), 0.999 * std::stod(counts[2]));

  const std::regex mixed(
      R"(^_start;.*;main;.*;\(top level\) \[interpreted\];entry \[stub\];sort_round \[(baseline|optimized)\];)"
      R"(.*;qsort_r;.*;by_digit_sum \[optimized\])");
  int64_t total = 0;
  int64_t hot = 0;
  std::istringstream folded(ReadFile(path));
  for (std::string line; std::getline(folded, line);) {
    const int64_t count = std::stol(line.substr(line.rfind(' ')));
    total += count;
    if (std::regex_search(line, mixed)) hot += count;
  }
  // An emulator slows calls, and so the native code, far more than loops.
  EXPECT_GT(hot, total / (std::getenv("EMULATOR") != nullptr ? 5 : 2));
}

TEST(CommandLine, WithoutProfilingOnlyTheScriptSpeaks) {
  const CommandResult result = RunVm("--tier jit " + Script("print(1);"));
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, "1\n");
  EXPECT_EQ(result.err, "");
}

TEST(CommandLine, AScriptThatFailsStillLeavesItsProfile) {
  const std::string script = Script("let n = 9_000_000;\nwhile 1 { n = n - 1; 1 / n; }");
  const CommandResult result =
      RunVm("--tier interpreter --profile " + script + ".folded " + script);
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, testing::StartsWith(script + ":2:24: division by zero\n"));
  EXPECT_THAT(ReadFile(script + ".folded"), HasSubstr("(top level) [interpreted]"));
}

TEST(CommandLine, MistakesAreReportedBeforeTheScriptRuns) {
  const std::string script = Script("print(1);");
  const std::map<std::string, std::string> messages = {
      {"", "PROGRAM is required"},
      {"missing.vm", "missing.vm: No such file or directory"},
      {".", ".: Is a directory"},
      {"/dev/zero", "at most 16 MiB"},
      {"--tier fast " + script, "--tier"},
      {"--hz 0 " + script, "--hz"},
      {"--profile p.txt " + script, "cannot tell the format of 'p.txt'"},
      {"--profile /no/such/p.folded " + script, "cannot write /no/such/p.folded"},
      {"--verify --hz 10 " + script, "excludes"},
  };
  for (const auto& [arguments, message] : messages) {
    const CommandResult result = RunVm(arguments);
    EXPECT_THAT(result.status, testing::AnyOf(1, 2)) << arguments;
    EXPECT_EQ(result.out, "") << arguments;
    EXPECT_THAT(result.err, HasSubstr(message));
  }
}

TEST(CommandLine, VerifyEndsWithItsScoreAndFailsUnlessThatIsFull) {
  const std::string arguments = "--verify --max-steps 5000 jit_test_vm/examples/fibonacci.vm";
  const CommandResult rules = RunVm(arguments);
  EXPECT_EQ(rules.status, 0);
  EXPECT_THAT(rules.out, testing::EndsWith("\nexact at 5000 of 5000 instructions\n"));
  const CommandResult frame_pointers = RunVm("--frame-pointers " + arguments);
  EXPECT_EQ(frame_pointers.status, 1);
  EXPECT_THAT(frame_pointers.out,
              testing::ContainsRegex("\nexact at [0-4]?[0-9]{1,3} of 5000 instructions\n$"));
}

}  // namespace
}  // namespace vmp::test
