// With no memory-lock limit, rings have only the allowance that all of a user's processes share. So
// this test must not run beside another that opens perf events.
#include "tests/cli/engines.h"

namespace vmp::test {
namespace {

using SmallRings = InstalledTree;

TEST_F(SmallRings, CopiesShrinkAndGrowAgain) {
  const CommandResult result =
      Run("prlimit --memlock=0 " + kOutside.command + " -o p.folded -- touchy a a medium");
  // Only a copy that had shrunk could be too small for this stack.
  EXPECT_GT(Count("[stack copy ended]"), 0) << result.err;
  EXPECT_THAT(Count(";main;(anonymous namespace)::BeneathLargeFrame"), IsOver(450)) << result.err;
  EXPECT_THAT(Count(";SpinA"), IsAbout(600));
}

}  // namespace
}  // namespace vmp::test
