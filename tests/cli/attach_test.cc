#include <fstream>
#include <sstream>

#include "tests/cli/engines.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

// Starts a program with no capabilities, as $pid, and ends it when the shell does. Where Yama
// allows only an ancestor to trace, `restricted` lifts that for this process.
std::string Start(const std::string& program) {
  return "restricted unprivileged traceable -- " + program +
         " >/dev/null & pid=$!; trap 'kill $pid' EXIT; sleep 0.3\n";
}

class Attach : public EachWay {
 protected:
  CommandResult RecordRunning(const std::string& program, const std::string& options) const {
    const CommandResult result =
        Run(Start(program) + GetParam().command + " --pid $pid -o p.folded " + options +
            " && grep -E '^(State|TracerPid)' /proc/$pid/status; rm -f /tmp/perf-$pid.map");
    EXPECT_THAT(result.out, testing::MatchesRegex("State:.[RS].*TracerPid:.0\n")) << result.err;
    const size_t line = result.err.find("Complete stacks");
    std::cout << program << ": " << result.err.substr(line, result.err.find('\n', line) - line)
              << '\n';
    return result;
  }

  // The script frames of each stack, without the native ones. Time with no stack is left out, as
  // in CountWithStacks.
  std::map<std::string, double> ScriptShares(const std::string& file) const {
    std::map<std::string, double> shares;
    double total = 0;
    std::istringstream folded(ReadFile(directory / file));
    for (std::string line; std::getline(folded, line);) {
      if (line.find(';') == std::string::npos) continue;
      std::string script_frames;
      std::istringstream frames(line.substr(0, line.rfind(' ')));
      for (std::string frame; std::getline(frames, frame, ';');) {
        if (frame.ends_with("]") && !frame.starts_with('[') && !IsInlinedNative(frame))
          script_frames += frame + ';';
      }
      const double count = std::stod(line.substr(line.rfind(' ')));
      shares[script_frames] += count;
      total += count;
    }
    for (auto& [frames, share] : shares) share /= total;
    return shares;
  }

 private:
  static bool IsInlinedNative(const std::string& frame) {
    return frame.ends_with("[inlined]") && !frame.starts_with("twice") &&
           !frame.starts_with("leaf");
  }
};
INSTANTIATE_TEST_SUITE_P(, Attach, testing::Values(kAutoUnprivileged, kAutoWithoutPerf),
                         testing::PrintToStringParamName());

TEST_P(Attach, NativeCodeHasWholeStacksWhetherOrNotItIsStatic) {
  for (const std::string program : {"touchy", "static_touchy"}) {
    const CommandResult result =
        RecordRunning(program + " worker forever", "--hz 4000 --duration 1");
    EXPECT_GE(ShareAfter("Complete stacks:", result.err, 200), 0.999);
    EXPECT_GT(Count(";main;SpinA"), 0);
    EXPECT_GT(Count(";SpinB"), 0);
  }
}

TEST_P(Attach, AListingFromBeforeIsRead) {
  for (const std::string listing : {"map", "jitdump"}) {
    const CommandResult result =
        RecordRunning("tiny_jit " + listing + " 1 60000", "--hz 4000 --duration 1");
    EXPECT_GE(ShareAfter("Complete stacks:", result.err, 200), 0.999) << listing;
    EXPECT_GT(Count(";main;code_a1 [jit]"), CountWithStacks() / 2) << listing;
  }
}

TEST_P(Attach, AVmThatIsNotProfilingShowsTheFramesOfItsOwnProfile) {
  std::ofstream(directory / "t.vm") << R"(
    fn leaf(n) { return n * n % 7; }
    fn twice(n) { return leaf(n) + leaf(n + 1); }
    fn work(a, b) { let i = 0; let x = 0; while i < 300 { x = x + twice(i); i = i + 1; } return a - b; }
    let numbers = array(200);
    let round = 0;
    while round < ROUNDS { sort(numbers, work); round = round + 1; })";
  Run("sed s/ROUNDS/900/ t.vm >short.vm; sed s/ROUNDS/900000/ t.vm >long.vm\n"
      "jit_test_vm --hz 4000 --profile own.folded short.vm");
  const std::map<std::string, double> own = ScriptShares("own.folded");
  for (const std::string vm : {"jit_test_vm", "$tree/jit_test_vm/jit_test_vm"}) {
    const CommandResult result = RecordRunning(vm + " long.vm", "--hz 4000 --duration 1");
    EXPECT_GE(ShareAfter("Complete stacks:", result.err, 200), 0.999);
    std::map<std::string, double> attached = ScriptShares("p.folded");
    for (const auto& [frames, share] : own) EXPECT_NEAR(attached[frames], share, 0.1) << frames;
    EXPECT_GT(Count("leaf [inlined]"), 0);
    EXPECT_GT(Count(";(top level) [interpreted];"), CountWithStacks() * 9 / 10);
  }
}

TEST_P(Attach, CodeThatIsReplacedAllTheTimeKeepsItsOwnName) {
  Run(R"(sed 's/round < 20/round < 2000000/; s/1500/40/; s/15_000/400/' "$examples/code_churn.vm" >t.vm)");
  const CommandResult result = RecordRunning("jit_test_vm t.vm", "--hz 4000 --duration 1");
  EXPECT_GE(ShareAfter("Complete stacks:", result.err, 200), 0.999);
  EXPECT_GT(Count(";collatz ["), 0);
  EXPECT_GT(Count(";gcd ["), 0);
  EXPECT_NE(
      Run(R"(grep -E '(collatz|gcd) \[.*repeat \[|collatz \[.*gcd \[|gcd \[.*collatz \[' p.folded)")
          .status,
      0);
}

TEST_P(Attach, TheWallClockSeesThreadsThatSleep) {
  RecordRunning("sleep 60", "--clock wall --hz 200 --duration 1");
  EXPECT_THAT(Count("__libc_start_main;"), IsAbout(200));
}

TEST_P(Attach, FollowsLaterChildrenAndThoseFromBefore) {
  RecordRunning("sh -c 'touchy forever & trap \"kill $!\" TERM; sleep 0.8; touchy child; wait'",
                "--merge --duration 2");
  EXPECT_THAT(Count(";main;SpinA"), IsOver(200));
  EXPECT_THAT(Count(";SpinB"), IsOver(150));
}

TEST_P(Attach, EndsWithTheProcessOrAtCtrlC) {
  const std::string record = GetParam().command + " --pid $pid -o p.folded";
  const CommandResult ended = Run(Start("touchy a a a") + record);
  EXPECT_EQ(ended.status, 0) << ended.err;
  EXPECT_THAT(Count(";SpinA"), IsOver(200));
  const CommandResult interrupted = Run("rm p.folded\n" + Start("touchy forever") + record +
                                        " & sleep 1; kill -INT $!; wait $! && kill -0 $pid");
  EXPECT_EQ(interrupted.status, 0) << interrupted.err;
  EXPECT_THAT(Count(";SpinA"), IsOver(100));
}

TEST_P(Attach, TheProcessRunsOnWhenVmpIsKilled) {
  const CommandResult result =
      Run(Start("touchy worker forever") + "for i in 1 2 3 4 5 6; do " + GetParam().command +
          R"( --clock wall --hz 10000 --pid $pid -o p.folded &
      sleep 0.15; kill -KILL $!; wait $!
    done 2>/dev/null
    cat /proc/$pid/task/*/status | grep -E '^(State|TracerPid)' | sort -u)");
  EXPECT_EQ(result.out, "State:\tR (running)\nTracerPid:\t0\n");
}

using Attaching = InstalledTree;

TEST_F(Attaching, StartAndStopFindTheRecordingByItsProcess) {
  const CommandResult result = Run(R"(mkfifo in out
    touchy say listen b say listen a say listen b <in >out &
    exec 3>in 4<out; read pid <&4
    vmp record --paused --pid $pid -o p.folded 2>&1 | { read paused; echo >&3; read line <&4
      vmp start $pid; echo >&3; read line <&4; vmp stop $pid; echo >&3; cat; })");
  EXPECT_THAT(Count(";SpinA"), IsAbout(300)) << result.out << result.err;
  EXPECT_EQ(Count(";SpinB"), 0);
}

// With job control on, the shell gives vmp a process group that is not orphaned, and so can stop.
TEST_F(Attaching, CtrlZLeavesNoThreadStopped) {
  const CommandResult result = Run(Start("touchy forever") + R"(pid=$pid bash -c 'set -m
    vmp record --clock wall --hz 10000 --pid $pid -o p.folded & set +m; sleep 0.3
    for i in 1 2 3 4 5 6 7 8; do
      kill -TSTP $!; until grep -q "^State:.T" /proc/$!/status; do sleep 0.01; done
      grep -e ^State -e ^TracerPid /proc/$pid/status; kill -CONT $!; sleep 0.02
    done; kill $!; wait' | sort -u)");
  EXPECT_EQ(result.out, "State:\tR (running)\nTracerPid:\t0\n");
}

TEST_F(Attaching, ARefusalNamesItsCause) {
  const std::string other_user =
      geteuid() == 0 ? "setpriv --reuid=65534 sleep 30 & pid=$!; trap 'kill $pid' EXIT; sleep 0.3;"
                     : "pid=1;";
  const std::map<std::string, std::string> refusals = {
      {"vmp record --pid 2000000000", "there is no process 2000000000"},
      {"vmp record --pid 0", "--pid"},
      {"vmp record --pid $$ -- true", "either --pid or a command"},
      {"vmp record --pid $$ --alloc 1", "--alloc needs an agent"},
      {"vmp record --pid $$ --engine inside", "--engine inside needs a command"},
      {"vmp record --engine outside --alloc 1 -- true", "--alloc needs an agent"},
      {Start("touchy worker forever") + "vmp record --pid $(ls /proc/$pid/task | grep -vx $pid)",
       "is a thread of process"},
      {other_user + "restricted unprivileged -- vmp record --pid $pid", "belongs to another user"},
      {Start("sleep 30") + "restricted no_ptrace -- vmp record --clock wall --pid $pid",
       "a seccomp filter denies ptrace. In a container"},
  };
  for (const auto& [command, cause] : refusals) {
    const CommandResult result = Run(command);
    EXPECT_EQ(result.status, 125) << command;
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
  EXPECT_THAT(Files(), testing::IsEmpty());
}

TEST_F(Attaching, AVmThatCannotBeStoppedIsNotPassedOffAsWhole) {
  Run(R"(sed 's/round < 900/round < 900000/' "$examples/mixed_stack.vm" >t.vm)");
  const CommandResult result =
      Run(Start("jit_test_vm --tier interpreter t.vm") +
          "restricted no_ptrace -- vmp record --duration 0.5 --pid $pid -o p.folded");
  EXPECT_THAT(result.err, HasSubstr("a thread could not be stopped for its stack"));
  EXPECT_EQ(ShareAfter("Complete stacks:", result.err, 50), 0);
}

}  // namespace
}  // namespace vmp::test
