#include <gmock/gmock.h>

#include <fstream>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

class OtherJits : public InstalledTree {
 protected:
  // The command prints its process id. Returns the share of complete stacks.
  double Record(const std::string& command) {
    const CommandResult result =
        Run("id=$(vmp record --hz 4000 -o p.folded -- " + command + ") && rm -f /tmp/perf-$id.map");
    EXPECT_EQ(result.status, 0) << result.err;
    std::cout << command << ": " << result.err.substr(result.err.rfind("Complete stacks"), 30)
              << '\n';
    return ShareAfter("Complete stacks:", result.err, 200);
  }
};

TEST_F(OtherJits, WithNoAnnouncementStacksAreMarkedIncomplete) {
  EXPECT_LT(Record("tiny_jit silent 1 900"), 0.1);
}

TEST_F(OtherJits, RegisteredFramesAreCorrectedAndUsedHoweverLibgccArrives) {
  for (const std::string how : {"frames", "late_frames"}) {
    EXPECT_GE(Record("tiny_jit " + how + " 10 150"), 0.999) << how;
    EXPECT_GT(Count(";main;(generated code) [jit];CalledByA "), 0);
    EXPECT_GT(Count(";main;(generated code) [jit];CalledByB "), 0);
  }
}

TEST_F(OtherJits, APerfMapAloneIsEnough) {
  EXPECT_GE(Record("tiny_jit map 1 1500"), 0.999);
  EXPECT_GT(Count(";main;code_a1 [jit];CalledByA "), 0);
}

TEST_F(OtherJits, AnAddressThatIsReusedHasTheNameOfItsTime) {
  for (const std::string how : {"map", "jitdump"}) {
    EXPECT_GE(Record("tiny_jit " + how + " 6 250"), 0.7) << how;
    EXPECT_GT(Count(";main;code_a1 [jit]"), 1500) << how;
    EXPECT_GT(Count(";main;code_b2 [jit]"), 1500) << how;
    EXPECT_EQ(Count("code_a1 [jit];CalledByB") + Count("code_b2 [jit];CalledByA"), 0) << how;
  }
}

TEST_F(OtherJits, CPythonShowsItsFunctionsBetweenItsOwnFrames) {
  std::ofstream(directory / "app.py") << R"(
import os, time
def key(n): return sum(i * i for i in range(n % 50))
def work():
    while time.thread_time() < 1.5: sorted(range(2000), key=key)
work()
print(os.getpid()))";
  EXPECT_GE(Record("conda-python3.13 -X perf app.py"), 0.97);
  EXPECT_EQ(
      Run(R"(grep -E ';__libc_start_main;.*;py::work:[^;]*app.py \[jit\];.*;builtin_sorted;.*;py::key:.*;builtin_sum.*;py::key.<locals>.<genexpr>' p.folded)")
          .status,
      0);
  EXPECT_GT(Count(";py::work:"), Count("") * 9 / 10);
}

TEST_F(OtherJits, PerfNamesOurVmsCodeFromItsPerfMap) {
  const CommandResult result = Run(R"(export HOME=$PWD
    perf record -q -N -e cpu-clock:u -o p.data sh -c 'echo $$ >id; exec jit_test_vm --perf-map "$0"' "$examples/fibonacci.vm" &&
      perf report -i p.data --stdio --sort sym | grep -v '^#' | head -1
    rm /tmp/perf-$(cat id).map)");
  EXPECT_THAT(result.out, HasSubstr("] fib [optimized]")) << result.err;
}

}  // namespace
}  // namespace vmp::test
