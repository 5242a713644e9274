#include <gmock/gmock.h>

#include <csignal>
#include <fstream>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

class VerifyCommand : public InstalledTree {
 protected:
  // The percentage that is exact.
  double Verify(const std::string& arguments, int64_t least_steps = 30'000) {
    last = Run("timeout 200 vmp verify " + arguments);
    EXPECT_EQ(last.status, 0) << last.err;
    return 100 * ShareAfter("exact at", last.err, least_steps);
  }

  CommandResult last;
};

// Each turn has calls, an adaptor that a tail call drops, and a change in the number of arguments.
TEST_F(VerifyCommand, AgreesWithTheFullVerifierToWithinAPoint) {
  std::ofstream(directory / "t.vm") << R"(
    fn wide(a, b, c, d) { if a == 0 { return b; } return narrow(a - 1, b, c); }
    fn narrow(a) { return wide(a, a, 2, 3); }
    fn twice(n) { if n < 2 { return narrow(2, 0) + n; } return twice(n - 1) + twice(n - 2); }
    let i = 0;
    while i < 150000 { twice(6); i = i + 1; })";
  const std::map<std::string, std::pair<double, double>> cases = {
      {"", {100, 100}}, {"--rules corrupt", {50, 98}}, {"--frame-pointers", {0, 50}}};
  for (const auto& [flags, range] : cases) {
    // The first steps are not yet the optimized loop, so they are taken off.
    const auto counts = [&, &flags = flags](const char* steps) {
      return 100 * ShareAfter("exact at",
                              Run("jit_test_vm --tier jit --verify --max-steps " +
                                  std::string(steps) + ' ' + flags + " t.vm")
                                  .out,
                              1);
    };
    const double full = 3 * counts("300000") - 2 * counts("200000");
    const double sampled = Verify(
        "--gap 3 " +
        (flags.starts_with("--frame") ? flags + " -- jit_test_vm" : "-- jit_test_vm " + flags) +
        " --tier jit t.vm");
    std::cout << "'" << flags << "': " << full << "% in full, " << sampled << "% in bursts\n";
    EXPECT_NEAR(sampled, full, 1) << last.err;
    EXPECT_THAT(full, testing::AllOf(testing::Ge(range.first), testing::Le(range.second)));
    if (flags != "--rules corrupt") continue;
    EXPECT_THAT(last.err, testing::ContainsRegex("right\n +[0-9]+  (wide|narrow|twice)\\+0x"));
  }
}

// It misses the caller at a function's first two instructions and its last, but reaches the root.
TEST_F(VerifyCommand, AWalkThatSkipsAFrameIsWrongThoughItLooksComplete) {
  EXPECT_THAT(Verify("--frame-pointers -- stepped_program recursive"),
              testing::AllOf(testing::Gt(70), testing::Lt(90)))
      << last.err;
  EXPECT_THAT(last.err, testing::ContainsRegex("Fibonacci\\(int\\) \\(stepped_program\\+0x"));
  EXPECT_GE(Verify("-- stepped_program recursive"), 99.99) << last.err;
  EXPECT_THAT(last.err, testing::ContainsRegex("Frames by source of rule: VM 0.0%, compiler [19]"));
}

TEST_F(VerifyCommand, ThreadsSignalsChildrenAndLongjmpAreUnharmed) {
  for (const std::string mode : {"busy", "nonlocal"}) {
    EXPECT_GE(Verify("--gap 0 -- stepped_program " + mode), 99.5) << last.err;
    EXPECT_EQ(last.out, "done\n");
  }
}

TEST_F(VerifyCommand, ATrapStaysTheProgramsOwn) {
  EXPECT_EQ(Run("vmp verify -- stepped_program trap").status, 128 + SIGTRAP);
  EXPECT_EQ(Run("vmp verify --delay 0.1 -- stepped_program own_handler").out, "trapped\n");
}

TEST_F(VerifyCommand, AJitThatAnnouncesNothingIsTraced) {
  EXPECT_GE(Verify("-- tiny_jit silent 1 1000"), 99.9) << last.err;
  EXPECT_THAT(last.err, testing::ContainsRegex("\nnameless +[0-9]+ +100.00%"));
  EXPECT_GE(Verify("-- tiny_jit frames 1 1000"), 99.9) << last.err;
  EXPECT_THAT(last.err, testing::ContainsRegex("\njit +[0-9]+ +100.00%"));
}

TEST_F(VerifyCommand, MistakesAreRefused) {
  EXPECT_THAT(Run("vmp verify true").err,
              HasSubstr("the usage is: vmp verify [OPTIONS] -- COMMAND"));
  EXPECT_EQ(Run("vmp verify --steps 0 -- true").status, 125);
  EXPECT_THAT(Run("vmp verify --delay 9 -- true").err, HasSubstr("Nothing was stepped"));
}

}  // namespace
}  // namespace vmp::test
