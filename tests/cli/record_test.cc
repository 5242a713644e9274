#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <regex>
#include <sstream>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

using Record = InstalledTree;

// The time for which a hypervisor has kept this machine's CPUs from running. Perf's clock counts
// that time for the thread that was on the CPU, and the thread's own clock does not.
int64_t StolenMilliseconds() {
  constexpr int kStealColumn = 8;
  std::ifstream stat("/proc/stat");
  std::string label;
  stat >> label;
  int64_t ticks = 0;
  for (int column = 0; column < kStealColumn; ++column) stat >> ticks;
  return ticks * 1000 / sysconf(_SC_CLK_TCK);
}

TEST_F(Record, InputOutputArgumentsAndStatusPassThrough) {
  const CommandResult result =
      Run(R"(echo in | vmp record -- sh -c 'read x; echo "$x|$0|$1|$2"; exit 7' --hz '[a,b]' '')");
  EXPECT_EQ(result.out, "in|--hz|[a,b]|\n");
  EXPECT_EQ(result.status, 7);
  ASSERT_THAT(Files(), testing::ElementsAre(testing::MatchesRegex("sh-[0-9]+\\.html")));
  EXPECT_THAT(result.err, HasSubstr("vmp: saved " + Files()[0]));
}

TEST_F(Record, WritesSeveralFormatsWithThreadsThatStartLater) {
  const CommandResult result =
      Run("vmp record -o p.folded -o p.json -o p.pb.gz -- subject a thread");
  EXPECT_THAT(result.err, HasSubstr(" in 2 threads"));
  EXPECT_THAT(Files(), testing::ElementsAre("p.folded", "p.json", "p.pb.gz"));
  EXPECT_THAT(Count(";SpinA"), IsAbout(300));
  EXPECT_THAT(Count(";SpinB"), IsAbout(300));
  EXPECT_THAT(ReadFile(directory / "p.json"), HasSubstr(R"("name":"worker")"));
}

TEST_F(Record, EveryWayOfExitingKeepsAllSamples) {
  for (const auto& [way, status] :
       std::map<std::string, int>{{"", 0}, {"exit", 3}, {"_exit", 4}, {"pthread_exit", 0}}) {
    EXPECT_EQ(Run("vmp record -o p.folded -- subject a " + way).status, status) << way;
    EXPECT_GE(Count(""), 299) << way;
  }
}

TEST_F(Record, ASignalEndsBothAndLeavesTheProfile) {
  const std::string start =
      "rm -f p.folded pid; mkfifo pid; env --default-signal vmp record -o p.folded -- subject "
      "handle a a say forever >pid &\nread subject <pid\n";
  for (const auto& [kill, signal] : std::map<std::string, int>{{"kill -INT $subject", SIGINT},
                                                               {"kill -TERM $!", SIGTERM},
                                                               {"kill -KILL $subject", SIGKILL}}) {
    EXPECT_EQ(Run(start + kill + "; wait $!").status, 128 + signal) << kill;
    EXPECT_THAT(Count(";SpinA"), IsOver(300)) << kill;
  }
  EXPECT_EQ(Run("vmp record -o p.folded -- subject b b crash").status, 128 + SIGSEGV);
  EXPECT_THAT(Count(";SpinB"), IsOver(300));
}

TEST_F(Record, CtrlCOnATerminalLeavesTheProfile) {
  const CommandResult result = Run(R"(python3 -c '
import os, pty
child, terminal = pty.fork()
if child == 0:
    os.execvp("env", "env --default-signal vmp record -o p.folded -- subject handle a a say forever".split())
os.read(terminal, 100)
os.write(terminal, b"\x03")
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))')");
  EXPECT_EQ(result.out, "-2\n") << result.err;
  EXPECT_THAT(Count(";SpinA"), IsOver(300));
}

TEST_F(Record, FollowsExecAndGoesOnAfterOneThatFails) {
  EXPECT_EQ(Run("vmp record -o p.folded -- subject bad_exec a exec b").status, 0);
  EXPECT_THAT(Files(), testing::ElementsAre("p.folded"));
  EXPECT_THAT(Count(";SpinA"), IsAbout(300));
  EXPECT_THAT(Count(";SpinB"), IsAbout(300));
}

TEST_F(Record, AChildGetsAFileOfItsOwn) {
  Run("vmp record -o p.folded -- subject fork a");
  ASSERT_THAT(Files(),
              testing::ElementsAre("p.folded", testing::MatchesRegex("p\\.pid[0-9]+\\.folded")));
  EXPECT_EQ(Count(";SpinB"), 0);
  EXPECT_THAT(Count(";SpinB", Files()[1]), IsAbout(300));
}

TEST_F(Record, AChildForkedUnderTheLoadersLockDoesNotHang) {
  EXPECT_EQ(Run("timeout 20 vmp record -o p.folded -- subject locked_fork").status, 0);
}

TEST_F(Record, SurvivesAProgramThatResetsItsSignalsAndDescriptors) {
  EXPECT_EQ(Run("vmp record -o p.folded -- subject reset a").status, 0);
  EXPECT_THAT(Count(";SpinA"), IsAbout(300));
}

TEST_F(Record, StartAndStopChooseAStretch) {
  const CommandResult result = Run(R"(mkfifo in out
    vmp record --paused -o p.folded -- subject b say listen a say listen b <in >out &
    exec 3>in 4<out
    read subject <&4; vmp start $subject; echo >&3
    read subject <&4; vmp stop $!; echo >&3
    wait $!; vmp start $$)");
  EXPECT_THAT(result.err, HasSubstr("is not running under 'vmp record'"));
  EXPECT_THAT(Count(";SpinA"), IsAbout(300));
  EXPECT_EQ(Count(";SpinB"), 0);
}

TEST_F(Record, AnotherUsersProcessIsRefused) {
  const std::string other = geteuid() != 0 ? "vmp stop 1" : R"(mkfifo ready
    setpriv --reuid=65534 sh -c 'echo; exec sleep 30' >ready &
    read line <ready; vmp stop $!; kill $!)";
  EXPECT_THAT(Run(other).err, HasSubstr("belongs to another user"));
}

TEST_F(Record, DelayAndDurationBoundTheRecording) {
  Run("vmp record --clock wall --hz 200 --delay 0.5 --duration 1 -o p.folded -- sleep 2");
  EXPECT_THAT(Count("nanosleep"), IsAbout(200));
  Run("vmp record --delay 100 -o p.folded -- subject a");
  EXPECT_EQ(fs::file_size(directory / "p.folded"), 0);
}

TEST_F(Record, ADurationSavesWhileTheProgramRunsOn) {
  const CommandResult result =
      Run(R"(mkfifo pid; vmp record --duration 0.5 -o p.folded -- subject say forever >pid &
    read subject <pid; until [ -e p.folded ]; do sleep 0.1; done; kill $subject && echo running; wait $!)");
  EXPECT_EQ(result.out, "running\n");
  EXPECT_GT(Count(";SpinA"), 0);
}

TEST_F(Record, APipeEndsWhenTheProgramClosesIt) {
  const CommandResult result = Run(R"(mkfifo go
    vmp record -o p.folded -- sh -c 'exec >&-; read line <go' | { cat; echo >go; echo ended; })");
  EXPECT_EQ(result.out, "ended\n");
}

TEST_F(Record, WindowsAddUpAndAreOnDiskBeforeTheEnd) {
  const int64_t stolen_before = StolenMilliseconds();
  Run("vmp record --every 0.3 -o p.folded -- subject a a a a");
  const int64_t stolen = StolenMilliseconds() - stolen_before;
  int64_t total = 0;
  for (const std::string& file : Files()) total += Count("", file);
  EXPECT_GE(Files().size(), 4);
  EXPECT_GE(total, 1200 - 40);
  EXPECT_LE(total, 1200 + 40 + stolen + stalled.count());

  Run(R"(mkfifo pid; vmp record --every 0.3 -o k.folded -- subject a a a say forever >pid &
    read subject <pid; kill -KILL $! $subject)");
  EXPECT_GT(Count(";SpinA", "k.0001.folded") + Count(";SpinA", "k.0002.folded"), 0);
}

TEST_F(Record, HearsFromAVmHoweverItLinksTheLibrary) {
  for (const std::string vm : {"jit_test_vm", "$tree/jit_test_vm/jit_test_vm"}) {
    const CommandResult result =
        Run("vmp record -o p.folded -o p.json -- " + vm + R"( "$examples/tail_calls.vm")");
    EXPECT_GT(Count(";(top level) [") + Count(";wide [optimized]"), 10) << result.err;
    EXPECT_THAT(ReadFile(directory / "p.json"),
                testing::AllOf(HasSubstr("fn narrow(n)"), HasSubstr("\"Compile\"")));
    Run("vmp record --alloc 4k --metric live-bytes -o p.folded -- " + vm +
        R"( "$examples/leak.vm")");
    EXPECT_GT(Count(";remember ["), 0);
    EXPECT_EQ(Count("vmp::internal::Registry"), 0);
  }
}

TEST_F(Record, AVmMayRunAProfileOfItsOwnMeanwhile) {
  Run(R"(sed s/32/37/ "$examples/fibonacci.vm" >long.vm
    vmp record -o p.folded -- jit_test_vm --profile own.folded long.vm)");
  EXPECT_GT(Count(";fib ["), 10);
  EXPECT_GT(Count(";fib [", "own.folded"), 10);
}

TEST_F(Record, MistakesAreReportedBeforeTheProgramRuns) {
  Run("cp /bin/echo setuid; chmod u+s setuid; touch plain; echo '#!/sbin/ldconfig' >script; chmod "
      "+x script");
  const std::map<std::string, std::pair<int, std::string>> mistakes = {
      {"-- no-such-command", {127, "no-such-command: command not found"}},
      {"-- ./plain", {126, "not an executable file"}},
      {"-- ./setuid ran", {126, "setuid"}},
      {"--engine inside -- /sbin/ldconfig --version", {126, "statically linked"}},
      {"--alloc 1 -- ./script", {126, "/sbin/ldconfig: it is statically linked"}},
      {"-o p.svg -- echo ran", {125, "cannot tell the format of 'p.svg'"}},
      {"-o no/p.html -- echo ran", {125, "cannot write no/p.html"}},
      {"--hz 0 -- echo ran", {125, "--hz"}},
      {"--every nan -- echo ran", {125, "--every"}},
      {"echo ran", {125, "unexpected 'echo'"}},
      {"--", {125, "the usage is"}},
  };
  for (const auto& [arguments, expected] : mistakes) {
    const CommandResult result = Run("vmp record " + arguments);
    EXPECT_EQ(result.status, expected.first) << arguments;
    EXPECT_THAT(result.err, HasSubstr(expected.second));
    EXPECT_EQ(result.out, "") << arguments;
  }
}

TEST_F(Record, AWriteThatFailsLaterKeepsTheProfileElsewhere) {
  const CommandResult result = Run(
      "mkdir gone; TMPDIR=$PWD vmp record -o gone/p.folded -- sh -c 'rmdir gone; exec subject a'");
  EXPECT_EQ(result.status, 0);
  std::smatch saved;
  ASSERT_TRUE(std::regex_search(result.err, saved,
                                std::regex("cannot write gone/p.folded.*\nvmp: saved (.*)")))
      << result.err;
  EXPECT_THAT(Count(";SpinA", saved[1]), IsAbout(300));
}

TEST_F(Record, HelpAndVersion) {
  EXPECT_THAT(Run("vmp --version").out, testing::MatchesRegex("vmp [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  EXPECT_THAT(Run("vmp --help").out, HasSubstr("record"));
  EXPECT_THAT(Run("vmp record --help").out, HasSubstr("EINTR"));
}

TEST_F(Record, DebiansProgramsGiveCompleteStacks) {
  Run("seq 1500000 | rev >lines");
  for (
      const std::string command :
      {R"(python3 -c 'import json, re; [re.sub("1+", "", json.dumps(list(range(i)))) for i in range(3000)]')",
       "xz -T2 -1 -c lines", "sort lines"}) {
    const CommandResult result =
        Run("vmp record --hz 4000 -o p.folded -- " + command + " >/dev/null");
    std::smatch counts;
    ASSERT_TRUE(
        std::regex_search(result.err, counts, std::regex(R"(Complete stacks: (\d+) of (\d+).*)")))
        << result.err;
    std::cout << command.substr(0, command.find(' ')) << ": " << counts[0] << '\n';
    EXPECT_GT(std::stod(counts[2]), 50);
    EXPECT_GE(std::stod(counts[1]), 0.995 * std::stod(counts[2])) << command;
  }
}

}  // namespace
}  // namespace vmp::test
