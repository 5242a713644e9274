#include <gmock/gmock.h>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using Llvm = InstalledTree;

TEST_F(Llvm, TailCallsAreExactWithAndWithoutFramePointers) {
  for (const std::string frame_pointers : {"none", "all"}) {
    const CommandResult result =
        Run("between_cpu_times.sh 500 2500 verify --gap 5 --steps 1000 -- llvm_tail_calls " +
            frame_pointers + " 3");
    std::cout << result.err;
    EXPECT_EQ(result.out, "done\n");
    EXPECT_GE(ShareAfter("exact at", result.err, 20'000), 0.999) << frame_pointers;
  }
}

TEST_F(Llvm, FunctionsHaveTheirNamesAndLines) {
  const CommandResult result =
      Run("vmp record -o p.folded -o p.cpuprofile -- llvm_tail_calls none 1");
  EXPECT_EQ(result.out, "done\n") << result.err;
  EXPECT_GT(Count(";main;drive [jit];narrow [jit];step [jit] "), 0);
  EXPECT_GT(Count(";main;drive [jit];wide [jit] "), 0);
  EXPECT_EQ(Count("narrow [jit];wide") + Count("wide [jit];narrow"), 0);
  EXPECT_THAT(result.err, testing::HasSubstr("narrow  (loop.toy:7)"));
  EXPECT_THAT(ReadFile(directory / "p.cpuprofile"), testing::HasSubstr(R"({"line":9,)"));
}

}  // namespace
}  // namespace vmp::test
