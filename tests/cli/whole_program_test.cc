// A program is all of its processes.
#include <fstream>

#include "tests/cli/engines.h"

namespace vmp::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;

using WholeProgram = InstalledTree;

TEST_F(WholeProgram, TheSummaryCoversEveryProcessEvenWithSideFiles) {
  const CommandResult result = Run("vmp record -o p.folded -- touchy child a");
  EXPECT_THAT(Files(), ElementsAre("p.folded", MatchesRegex("p\\.pid[0-9]+\\.folded")));
  EXPECT_THAT(result.err,
              AllOf(HasSubstr(" of 2 processes"), ContainsRegex(" [56][0-9][0-9] ms[^\n]* Spin "),
                    ContainsRegex("process\n.*% +touchy \\(pid [0-9]+\\)\n")));
}

TEST_F(WholeProgram, MergingMakesTheProcessADimensionOfEachFormat) {
  const CommandResult result =
      Run("vmp record --merge -o p.folded -o p.json -o p.pb.gz -o p.cpuprofile -o p.html -- touchy "
          "say child a");
  EXPECT_EQ(Files().size(), 5);
  const std::string pid = result.out.substr(0, result.out.size() - 1);
  const std::string parent = "touchy (pid " + pid + ')';
  EXPECT_THAT(Count(parent + ";_start;"), IsAbout(300));
  EXPECT_THAT(Count(";SpinB"), IsAbout(300));
  EXPECT_EQ(Run("grep SpinB p.folded | grep -F '" + parent + "'").out, "");
  EXPECT_EQ(Run(R"(python3 -c 'import json
threads = json.load(open("p.json"))["threads"]
print(len({t["pid"] for t in threads}), all(t["isMainThread"] for t in threads))
nodes = json.load(open("p.cpuprofile"))["nodes"]
print(*(nodes[i - 1]["callFrame"]["functionName"][:11] for i in nodes[0]["children"]))')")
                .out,
            "2 True\ntouchy (pid touchy (pid\n");
  EXPECT_THAT(Run("HOME=$PWD go tool pprof -tags p.pb.gz").out,
              AllOf(HasSubstr("process:"), HasSubstr("process_id:"), HasSubstr(pid)));
  EXPECT_THAT(ReadFile(directory / "p.html"), HasSubstr(R"("process":")" + parent));
}

TEST_F(WholeProgram, WithNoOutputNamedThereIsOneFile) {
  Run("vmp record -- touchy child a");
  ASSERT_THAT(Files(), ElementsAre(MatchesRegex("touchy-[0-9]+\\.html")));
  EXPECT_THAT(ReadFile(directory / Files()[0]), AllOf(HasSubstr("SpinA"), HasSubstr("SpinB")));
}

TEST_F(WholeProgram, ADaemonIsRecordedForTheDurationOrElseIsToldOf) {
  for (const Way& way : {kAuto, kAutoWithoutPerf, kOutsideWithoutPerf}) {
    const CommandResult result =
        Run(way.command + " --merge --duration 60 -o p.folded -- touchy daemon a a");
    EXPECT_EQ(result.status, 0);
    EXPECT_THAT(Count(";SpinA"), IsAbout(600)) << way.name << result.err;
  }
  EXPECT_THAT(Run("vmp record --duration 0.2 -o p.folded -- touchy daemon a a | cat").err,
              testing::Not(HasSubstr("the first process ended")));
  EXPECT_THAT(Run("vmp record -o p.folded -- touchy daemon a a | cat").err,
              HasSubstr("the first process ended, and with it the recording, while others ran on"));
}

TEST_F(WholeProgram, TheSummaryCountsTheProcessesThatItDoesNotList) {
  const CommandResult result =
      Run("vmp record -o p.folded -- sh -c 'for i in $(seq 15); do touchy b; done'");
  EXPECT_THAT(result.err, testing::ContainsRegex("%  \\([345] more\\)"));
  EXPECT_THAT(result.err, HasSubstr("--merge would save all the processes in one file"));
}

TEST_F(WholeProgram, AProcessWithNoAgentIsStillRecorded) {
  for (const Way& way : {kAuto, kAutoUnprivileged, kAutoWithoutPerf}) {
    for (const char* command :
         {"static_touchy a a", "env -i $(command -v touchy) a a", "sh -c 'static_touchy a a; :'"}) {
      const CommandResult result = Run(way.command + " --merge -o p.folded -- " + command);
      EXPECT_THAT(Count(";main;SpinA"), IsAbout(600)) << way.name << ' ' << command << result.err;
    }
  }
}

TEST_F(WholeProgram, WhatOnlyAnAgentCouldHaveRecordedIsToldOf) {
  for (const std::string restriction : {"", "no_perf"}) {
    EXPECT_THAT(Run("restricted " + restriction +
                    " -- vmp record --engine inside -o p.folded -- sh -c 'static_touchy a a; :'")
                    .err,
                ContainsRegex("a process had no agent.*static_touchy \\(pid"));
  }
  EXPECT_THAT(Run("vmp record --alloc 4k -o p.folded -- env -i $(command -v touchy) b").err,
              HasSubstr("Its allocations were not sampled"));
}

// The program's file is at a path that means something else to `vmp`, and its perf map in another
// /tmp and under another id.
TEST_F(WholeProgram, OtherMountAndPidNamespacesAreSeenInto) {
  const CommandResult result =
      Run(R"(vmp record --merge -o p.folded -- unshare -rmpf --mount-proc sh -c '
    exec 3<$(command -v tiny_jit); mount -t tmpfs none /tmp && cat <&3 >/tmp/jit && chmod +x /tmp/jit && /tmp/jit map 1 600')");
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(Count(";main;code_a1 [jit]"), IsAbout(600)) << result.err;
}

TEST_F(WholeProgram, AForkedChildHasItsParentsGeneratedCode) {
  std::ofstream(directory / "app.py") << R"(
import os, time
def spin():
    while time.thread_time() < 0.5: sum(range(1000))
def serve():
    if os.fork() == 0: spin()
    else: os.wait()
    print(os.getpid())
serve())";
  Run("for id in $(vmp record --merge -o p.folded -- conda-python3.13 -X perf app.py); do rm "
      "/tmp/perf-$id.map; done");
  Run(R"(grep ';__libc_start_main;.*py::serve:.*py::spin:' p.folded >whole)");
  EXPECT_THAT(Count("", "whole"), IsOver(380));
}

}  // namespace
}  // namespace vmp::test
