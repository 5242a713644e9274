// StartJitdump, under the real perf.
#include <fstream>

#include "tests/publish/small_jit_fixture.h"

namespace vmp::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Jitdump : public SmallJit {
 protected:
  // Leaves the stacks in p.folded, leaf first, and returns how many samples perf gave to each line.
  std::string Record(const std::string& command) const {
    return Output("perf record -q -N -k mono -e cpu-clock:u -F 499 --call-graph dwarf -o p.data " +
                  command + R"( >/dev/null
      perf inject --jit -i p.data -o j.data
      perf script -i j.data -F ip,sym --no-inline |
        awk '/^$/ { if (stack) print stack, 1; stack = "" } /./ { $1 = ""; stack = stack substr($0, 2) ";" }' >p.folded
      perf report -i j.data --stdio --no-children -g none --sort sym,srcline | grep % | head -20)");
  }
};

TEST_F(Jitdump, PerfGetsNamesLinesAndCallersOfCodeThatIsTightlyPacked) {
  Output("build gcc spinner.c");
  const std::string lines = Record("./app");
  std::ofstream(directory / "lines") << lines;
  // perf may or may not give the code one row for both of its addresses.
  const std::string share = Output(
      R"(awk '/\[.\] inner \[optimized\] +app.js:12/ { sum += $1 } END { print sum + 0 }' lines)");
  EXPECT_GE(std::stod(share), 90) << lines;
  const std::string generated = "inner [optimized];adaptor [stub];outer [baseline];";
  const int64_t earlier = Count(generated + "Earlier;main;");
  const int64_t moved = Count(generated + "Moved;main;");
  EXPECT_THAT(earlier, IsOver(100)) << ReadFile(directory / "p.folded");
  EXPECT_THAT(moved, IsOver(100));
  EXPECT_EQ(earlier + moved, Count("inner [optimized];"));
  EXPECT_GE(Count(";_start;"), earlier + moved);
}

TEST_F(Jitdump, PerfWalksTheTestVmsTailCalls) {
  EXPECT_THAT(Record(R"(jit_test_vm --jitdump "$examples/tail_calls.vm")"),
              HasSubstr("tail_calls.vm:15"));
  const auto [generated, whole] = std::pair(
      std::stoi(Output("grep -cE '^(narrow|wide|arguments adaptor) ' p.folded")),
      std::stoi(Output("grep -E '^(narrow|wide|arguments adaptor) ' p.folded | grep -c ';main;'")));
  EXPECT_GT(generated, 10);
  EXPECT_EQ(whole, generated) << ReadFile(directory / "p.folded");
}

TEST_F(Jitdump, TheFileGoesInJitdumpdirOrElseTheCurrentDirectory) {
  EXPECT_THAT(Output(R"(echo 'print(1);' >s.vm; mkdir 'my dumps'
    JITDUMPDIR='my dumps' jit_test_vm --jitdump s.vm; find . -name '*.dump')"),
              testing::MatchesRegex("1\n./my dumps/jit-[0-9]+.dump\n"));
  EXPECT_THAT(Output("JITDUMPDIR= jit_test_vm --jitdump s.vm; ls *.dump"),
              testing::MatchesRegex("1\njit-[0-9]+.dump\n"));

  const CommandResult missing = Try("JITDUMPDIR=absent jit_test_vm --jitdump s.vm");
  EXPECT_EQ(missing.status, 1);
  EXPECT_EQ(missing.err, "cannot write a jitdump in absent: No such file or directory\n");
}

TEST_F(Jitdump, AFileThatCanGrowNoMoreIsReportedOnceAndTheProgramGoesOn) {
  const CommandResult result =
      Try(R"((ulimit -f 1; jit_test_vm --jitdump "$examples/fibonacci.vm") 2>&1 | cat)");
  EXPECT_THAT(result.out,
              AllOf(testing::StartsWith("vm_profiler: the jitdump is incomplete for '"),
                    HasSubstr("File too large\n"),
                    testing::EndsWith(Output(R"(jit_test_vm "$examples/fibonacci.vm")"))));
  EXPECT_EQ(result.out.rfind("vm_profiler:"), 0);
}

}  // namespace
}  // namespace vmp::test
