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

TEST_F(OtherJits, WithNoAnnouncementStacksAreWholeAndTheSummarySaysWhatToTry) {
  EXPECT_GE(Record("tiny_jit silent 1 900"), 0.999);
  EXPECT_GT(Count(";main;(generated code 0x"), CountWithStacks() * 9 / 10);
  EXPECT_GT(Count("000) [jit];CalledByA "), 0);
  EXPECT_THAT(Run("vmp record -o p.folded -- tiny_jit silent 1 200").err,
              HasSubstr("in generated code that has no name. Have its JIT write a perf map"));
}

TEST_F(OtherJits, CodeThatIsReplacedInSilenceGetsNoStaleRule) {
  EXPECT_GE(Record("tiny_jit silent 6 250"), 0.9);
  EXPECT_EQ(Count("[jit];(generated code"), 0);
}

TEST_F(OtherJits, RegisteredFramesAreCorrectedAndUsedHoweverTheyArrive) {
  for (const std::string how : {"frames", "late_frames", "table_frames", "llvm_frames"}) {
    EXPECT_GE(Record("tiny_jit " + how + " 10 150"), 0.999) << how;
    EXPECT_GT(Count("000) [jit];CalledByA "), 0);
    EXPECT_GT(Count("000) [jit];CalledByB "), 0);
    EXPECT_EQ(Count(";main;(generated code 0x"), Count("(generated code"));
  }
}

TEST_F(OtherJits, AMapThatIsWrittenAtExitNamesAllOfTheSamples) {
  Record("tiny_jit map_at_exit 1 300");
  EXPECT_GT(Count(";main;code_a1 [jit]"), 500);
  EXPECT_EQ(Count("(generated code"), 0);
}

TEST_F(OtherJits, ALateMapDoesNotSayWhichOfTwoOwnersRan) {
  Record("tiny_jit map_at_exit 2 200");
  EXPECT_GT(Count(";main;(generated code"), 500);
  EXPECT_EQ(Count("code_a1") + Count("code_b2"), 0);
}

TEST_F(OtherJits, LlvmNamesItsCodeAndLinesThroughGdbsInterface) {
  std::ofstream(directory / "app.ll") << R"(
declare i64 @clock()
define void @inner() !dbg !3 {
entry:
  %cell = alloca i64, !dbg !4
  br label %loop, !dbg !4
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  store volatile i64 %i, i64* %cell, !dbg !5
  %next = add i64 %i, 1, !dbg !5
  %more = icmp ult i64 %next, 1000000, !dbg !5
  br i1 %more, label %loop, label %done, !dbg !5
done:
  ret void, !dbg !4
}
define i32 @main() {
  br label %again
again:
  call void @inner()
  %now = call i64 @clock()
  %more = icmp ult i64 %now, 1000000
  br i1 %more, label %again, label %done
done:
  ret i32 0
}
!llvm.module.flags = !{!0}
!llvm.dbg.cu = !{!1}
!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2, emissionKind: FullDebug)
!2 = !DIFile(filename: "app.c", directory: "/")
!3 = distinct !DISubprogram(name: "inner", file: !2, line: 3, type: !DISubroutineType(types: !{}), unit: !1, spFlags: DISPFlagDefinition)
!4 = !DILocation(line: 3, scope: !3)
!5 = !DILocation(line: 4, scope: !3))";
  const CommandResult result =
      Run("vmp record -o p.folded -o p.cpuprofile -- lli -jit-kind=mcjit app.ll");
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_GT(Count(";main [jit];inner [jit] "), 500);
  EXPECT_EQ(
      Run(R"(grep -q '"inner",[^}]*"/app.c"[^T]*Ticks":..\("line":3[^{]*{\)\?"line":4' p.cpuprofile)")
          .status,
      0);
}

TEST_F(OtherJits, APerfMapAloneIsEnough) {
  EXPECT_GE(Record("tiny_jit map 1 1500"), 0.999);
  EXPECT_GT(Count(";main;code_a1 [jit];CalledByA "), 0);
}

TEST_F(OtherJits, AnAddressThatIsReusedHasTheNameOfItsTime) {
  for (const std::string how : {"map", "jitdump", "jitdump_at_exit", "vtune"}) {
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
  EXPECT_GT(Count(";py::work:"), CountWithStacks() * 9 / 10);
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
