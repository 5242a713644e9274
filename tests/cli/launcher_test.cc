// Neither a program nor its caller should notice that `vmp record` stands between them, and the
// files that it saves are safe from other users.
#include <gmock/gmock.h>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using testing::AnyOf;
using testing::HasSubstr;
using testing::Not;

class Launcher : public InstalledTree {
 protected:
  // Runs Python, in which `vmp` has been started in a group of its own. It runs `subject` with the
  // steps, of which one must be `say`.
  std::string Drive(const std::string& steps, const std::string& python) const {
    const CommandResult result =
        Run("timeout 60 python3 - <<'END'\n"
            "import os, signal, subprocess, time\n"
            "command = 'env --default-signal vmp record -o p.folded -- subject " +
            steps + R"('
vmp = subprocess.Popen(command.split(), stdin=-1, stdout=-1, text=True, bufsize=1, process_group=0)
program = int(vmp.stdout.readline())
)" + python +
            "\nEND");
    EXPECT_EQ(result.status, 0) << result.err;
    return result.out;
  }
};

// Real-time signals queue, so none hides behind another. `vmp` relays them in order of number.
TEST_F(Launcher, ASignalArrivesOnceWhetherItIsSentToTheGroupOrToVmp) {
  EXPECT_EQ(Drive("block say count", R"(
for send in [os.killpg, os.kill, os.killpg, os.killpg, os.kill]:
    send(vmp.pid, signal.SIGRTMIN)
os.kill(vmp.pid, signal.SIGRTMIN + 1)
print(vmp.stdout.read(), vmp.wait()))"),
            "5 0\n");
}

TEST_F(Launcher, TheSignalOfAFaultIsRelayedLikeAnyOther) {
  EXPECT_EQ(Drive("a say forever", "os.kill(vmp.pid, signal.SIGSEGV); print(vmp.wait())"), "-11\n");
  EXPECT_THAT(Count(";SpinA"), IsOver(200));
}

TEST_F(Launcher, AProgramThatStopsItselfIsSeenToStopAndCanBeContinuedEitherWay) {
  for (const std::string resume : {"os.killpg(vmp.pid", "os.kill(vmp.pid", "os.kill(program"}) {
    EXPECT_EQ(Drive("say stop a", R"(
status = os.waitpid(vmp.pid, os.WUNTRACED)[1]
print(os.WIFSTOPPED(status) and signal.Signals(os.WSTOPSIG(status)).name)
)" + resume + ", signal.SIGCONT)\nprint(vmp.wait())"),
              "SIGSTOP\n0\n")
        << resume;
    EXPECT_THAT(Count(";SpinA"), IsOver(200));
  }
}

TEST_F(Launcher, EachOfSeveralStopsIsSeen) {
  EXPECT_EQ(Drive("say stop stop stop stop stop stop", R"(
stops = 0
while os.WIFSTOPPED(os.waitpid(vmp.pid, os.WUNTRACED)[1]):
    stops += 1
    (os.killpg if stops % 3 else os.kill)(vmp.pid, signal.SIGCONT)
print(stops))"),
            "6\n");
}

TEST_F(Launcher, CtrlZAndFgWork) {
  EXPECT_EQ(Drive("say listen a", R"(
os.killpg(vmp.pid, signal.SIGTSTP)
print(signal.Signals(os.WSTOPSIG(os.waitpid(vmp.pid, os.WUNTRACED)[1])).name)
os.killpg(vmp.pid, signal.SIGCONT)
vmp.stdin.close()
print(vmp.wait()))"),
            "SIGTSTP\n0\n");
}

TEST_F(Launcher, AnyInheritedPipeEndsWhenTheProgramClosesIt) {
  const CommandResult result = Run(R"(mkfifo go pipe
    vmp record -o p.folded -- sh -c 'exec 3>&-; read line <go' 3>pipe &
    timeout 20 cat pipe; echo $?; echo >go; wait $!)");
  EXPECT_EQ(result.out, "0\n") << result.err;
}

TEST_F(Launcher, ADelayOfZeroIsNone) {
  EXPECT_EQ(Run("vmp record --delay 0 -o p.folded -- subject a").status, 0);
  EXPECT_THAT(Count(";SpinA"), IsOver(200));
}

TEST_F(Launcher, UnderAnyLimitItSavesAProfileOrSaysWhyNot) {
  for (const std::string limit :
       {"fsize=10000000", "fsize=2000", "as=400000000", "as=150000000", "as=80000000",
        "as=40000000", "data=60000000", "data=20000000", "data=5000000", "nofile=24", "nofile=12",
        "nofile=9", "nofile=7", "stack=140000", "stack=200000", "stack=4000000000 --as=3000000000",
        "cpu=1", "memlock=0", "sigpending=0"}) {
    const CommandResult result =
        Run("rm -f p.html; mkfifo err; cat err >&2 & TMPDIR=$PWD timeout 60 prlimit --" + limit +
            " vmp record -o p.html -- subject a 2>err; status=$?; wait; rm err; exit $status");
    EXPECT_THAT(result.status, AnyOf(0, 125)) << limit << '\n' << result.err;
    if (!std::filesystem::exists(directory / "p.html")) {
      EXPECT_THAT(result.err, HasSubstr("ulimit")) << limit;
    }
  }
}

TEST_F(Launcher, AFileThatIsReplacedKeepsItsMode) {
  EXPECT_EQ(Run(R"(umask 022; touch p.folded; chmod 600 p.folded
    vmp record -o p.folded -o new.folded -- true; stat -c %a p.folded new.folded)")
                .out,
            "600\n644\n");
}

TEST_F(Launcher, ALinkToStandardOutputAddsToWhatIsThere) {
  EXPECT_THAT(Run(R"(ln -s /dev/stdout p.folded; echo before >log
    vmp record -o p.folded -- subject a >>log; cat log)")
                  .out,
              testing::AllOf(testing::StartsWith("before\n"), HasSubstr(";SpinA")));
}

// Only root can play another user. To anyone else, the planted files are simply their own.
TEST_F(Launcher, NothingThatIsPlantedInASharedDirectoryIsFollowedOrTakenOver) {
  const CommandResult result = Run(R"(mkdir -m 1777 shared; echo precious >own; mkfifo in
    vmp record -o shared/p.folded -- subject a listen <in & exec 3>in
    ln -s ../own shared/.vmp-$!.part
    if [ $(id -u) = 0 ]; then ln -s ../own shared/p.folded; chown -h 61002 shared/.vmp-* shared/p.folded; fi
    echo >&3; wait $!; cat own; find shared -type f -user $(id -u))");
  EXPECT_EQ(result.out, "precious\nshared/p.folded\n") << result.err;
  EXPECT_THAT(result.err, Not(HasSubstr("cannot write")));
}

}  // namespace
}  // namespace vmp::test
