// Whichever way `vmp` samples, it must give the same profile and leave the program alone.
#include "tests/cli/engines.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class AnyWay : public EachWay {};
INSTANTIATE_TEST_SUITE_P(, AnyWay,
                         testing::Values(kAuto, kAutoUnprivileged, kOutside, kInside,
                                         kAutoWithoutPerf, kOutsideWithoutPerf),
                         testing::PrintToStringParamName());

TEST_P(AnyWay, FunctionsGetTheirShareInWholeStacks) {
  const CommandResult result = Record("-- touchy a b a b");
  EXPECT_THAT(Count(";main;SpinA"), IsAbout(600));
  EXPECT_THAT(Count(";main;SpinB"), IsAbout(200));
  EXPECT_GE(ShareAfter("Complete stacks:", result.err, 50), 0.99);
}

TEST_P(AnyWay, TheProgramHasItsOwnThreadsDescriptorsAndSignals) {
  // Stopping a thread traces it for that moment.
  const std::string filter = " | grep -v TracerPid";
  EXPECT_EQ(Record("-- touchy inspect" + filter).out, Run("timeout 9 touchy inspect" + filter).out);
}

TEST_P(AnyWay, AStackThatOutgrowsACopyIsSoonWholeAndIsNeverCutInSilence) {
  Record("-- touchy medium deep");
  const int64_t whole = Count("_start;__libc_start_main;");
  EXPECT_THAT(Count(";main;(anonymous namespace)::BeneathLargeFrame"), IsOver(1000));
  EXPECT_LE(Count("BeneathLargeFrame"), whole + Count("[stack copy ended];"));
}

TEST_P(AnyWay, AHandlerOnItsOwnStackLeadsBackToMain) {
  Record("-- touchy handler");
  EXPECT_THAT(Run("grep ';main;.*raise.*SpinB' p.folded >p; mv p p.folded").status, 0);
  EXPECT_THAT(Count("SpinB"), IsOver(280));
}

TEST_P(AnyWay, TheProgramsUseOfSignalsIsUnharmed) {
  for (const char* steps : {"small_stack a", "await_all", "urgent"}) {
    Record(std::string("-- touchy ") + steps);
    EXPECT_THAT(Count(";SpinA"), IsAbout(300)) << steps;
  }
}

TEST_P(AnyWay, TheProgramMayUseTheSampleSignalToBreakIntoACall) { Record("-- touchy break_in"); }

TEST_P(AnyWay, AFullSignalQueueIsHarmless) {
  const CommandResult result = Record("-- prlimit --sigpending=0 touchy a");
  EXPECT_THAT(Count(";SpinA"), IsAbout(300)) << result.err;
}

TEST_P(AnyWay, AProgramWithItsOwnMallocMayForkAndLockItsMemory) {
  Record("-- prlimit --memlock=8388608 own_malloc");
}

TEST_P(AnyWay, ASandboxIsNotSetOffAndWhatItHidesIsToldOf) {
  const CommandResult result = Record("-- touchy sandbox");
  if (GetParam().name == kInside.name) {
    EXPECT_THAT(result.err, HasSubstr("could not be sampled, since it has entered a sandbox"));
  } else {
    EXPECT_THAT(Count(";SpinB"), IsAbout(300)) << result.err;
  }
}

TEST_P(AnyWay, ARawExitLosesNoSamples) {
  Record("-- touchy a raw_exit");
  EXPECT_THAT(Count(";SpinA"), IsAbout(300));
}

TEST_P(AnyWay, AnEmbeddingVmHasItsScriptFrames) {
  const CommandResult result = Record(R"(-- jit_test_vm "$examples/mixed_stack.vm")");
  Run(R"(grep ';(top level) \[interpreted\];.*sort_round \[.*qsort.*by_digit_sum \[' p.folded >hot)");
  EXPECT_GT(Count("", "hot"), Count("") / 2) << result.err;
  EXPECT_GE(ShareAfter("Complete stacks:", result.err, 50), 0.98);
}

TEST_P(AnyWay, TheWallClockCountsSleep) {
  Record("--clock wall --hz 200 -- sleep 1");
  EXPECT_THAT(Count("nanosleep"), IsAbout(200));
}

class WithAgent : public EachWay {};
INSTANTIATE_TEST_SUITE_P(, WithAgent,
                         testing::Values(kAuto, kAutoUnprivileged, kInside, kAutoWithoutPerf),
                         testing::PrintToStringParamName());

TEST_P(WithAgent, SystemCallsAreChargedToTheirCallerAndNotToWhatRunsNext) {
  const int64_t in_reads = std::stol(Record("-- touchy reads").out);
  Run(R"(grep -E 'ReadAndComputeInTurn.*read;\[kernel\] ' p.folded >reads)");
  EXPECT_THAT(Count("", "reads"),
              testing::AllOf(testing::Gt(in_reads * 7 / 10), testing::Lt(in_reads * 13 / 10)));
  EXPECT_LT(Count(";SpinA"), (2000 - in_reads) * 13 / 10);
}

TEST_P(WithAgent, PageFaultsAreChargedToTheirCaller) {
  Record("-- touchy faults a");
  EXPECT_THAT(Count("TakePageFaults"), IsOver(420));
  EXPECT_THAT(Count("TakePageFaults(long);[kernel]") + Count("TakePageFaults;[kernel]"),
              IsOver(150));
  EXPECT_THAT(Count(";SpinA"), IsAbout(300));
}

TEST_P(WithAgent, AGoProgramThatMovesItsThreadPointerIsUnharmed) {
  Run(R"(echo 'package main
var sink uint64
func main() { for i := uint64(0); i < 200000000; i++ { sink = sink*6364136223846793005 ^ i } }' >m.go
    GOCACHE=$PWD/../go-cache CGO_ENABLED=0 go build -buildmode=pie -o app m.go)");
  for (int run = 0; run < 3; ++run) Record("-- ./app");
}

TEST_P(WithAgent, TheProgramRunsOnWhenVmpIsKilled) {
  const CommandResult result = Run("mkfifo out\n" + GetParam().command + R"( --alloc 1 -o p.folded \
      -- sh -c 'touchy say a threads && echo finished' >out &
    { read pid; kill -KILL $!; cat; } <out)");
  EXPECT_EQ(result.out, "finished\n") << result.err;
}

using Engines = InstalledTree;

TEST_F(Engines, ADeepStackIsStoppedOnlyWithNoAgentAndNeverInSilence) {
  for (const Way& way : {kAuto, kAutoUnprivileged}) {
    const CommandResult result = Run(way.command + " -o p.folded -- touchy deep_reads");
    EXPECT_EQ(result.status, 0) << way.name << result.err;
  }
  EXPECT_THAT(Run(kOutside.command + " -o p.folded -- touchy deep").err,
              HasSubstr("can cut a large read or write short"));
}

TEST_F(Engines, FromOutsideNothingAtAllIsPutInTheProgram) {
  const std::string look =
      R"( sh -c 'touchy inspect_handlers; env | grep -v ^_=; grep -c vmp /proc/self/maps')";
  EXPECT_EQ(Run(kOutside.command + " -o p.folded --" + look).out, Run(look).out);
}

TEST_F(Engines, FromOutsideKernelTimeWithNoCallerIsExplained) {
  const CommandResult result = Run(kOutside.command + " -o p.folded -- touchy reads");
  EXPECT_THAT(Count("[kernel]"), IsAbout(std::stol(result.out)));
  EXPECT_LT(Count("SpinA;[kernel]"), 50);
  if (Count("read;[kernel]") == 0) {
    EXPECT_THAT(result.err, HasSubstr("time in the kernel has no caller"));
  }
}

TEST_F(Engines, StopsForTheWallClockCauseNoEintrAndLetTimeoutsExpire) {
  const CommandResult result =
      Run("timeout 60 vmp record --clock wall -o p.folded -- touchy epoll");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(Count(";main;"), IsOver(400));
  EXPECT_THAT(Count("epoll_wait"), IsOver(400));
}

TEST_F(Engines, ASleepIsNotChargedToWhatRanBeforeIt) {
  Run("vmp record --clock wall -o p.folded -- touchy naps");
  EXPECT_THAT(Count(";usleep;"), IsOver(500));
}

TEST_F(Engines, StopsDoNotDeadlockWithAnExec) {
  EXPECT_EQ(
      Run("timeout -s KILL 100 vmp record --clock wall -o p.folded -- touchy exec_among_threads")
          .status,
      0);
}

TEST_F(Engines, EventsThatAreDroppedAreToldOfEvenIfNoneFollows) {
  const CommandResult result = Run(R"(mkfifo in out
    vmp record --alloc 1 -o p.folded -- sh -c 'echo; read go; ls -R /usr/share >/dev/null; echo' <in >out &
    exec 3>in 4<out
    read line <&4; kill -STOP $!; echo >&3; read line <&4; kill -CONT $!; wait $!)");
  EXPECT_THAT(result.err, HasSubstr("some allocations, markers or code could not be sent"));
}

TEST_F(Engines, ShortThreadsAreSampledAndAllTheirTimeShows) {
  Run(kOutside.command + " -o p.folded -- touchy threads");
  EXPECT_THAT(Count("SpinB"), IsOver(250));
  EXPECT_GE(Count(""), 395);
}

// The kernel tells of a loss only with the next record that it puts in that CPU's ring. The second
// program fills a ring to the brim, and never comes back to it.
TEST_F(Engines, RecordsThatTheKernelLosesAreCounted) {
  for (const char* steps : {"say a a", "next_cpu say a switches a next_cpu"}) {
    const CommandResult result = Run(std::string("steps='") + steps + R"('; rm -f in out
      mkfifo in out
      vmp record --engine outside -o p.folded -- touchy $steps say listen <in >out &
      exec 3>in 4<out
      read pid <&4; kill -STOP $!; read pid <&4; kill -CONT $!; echo >&3; wait $!)");
    EXPECT_THAT(result.err, HasSubstr("the kernel lost records"));
    EXPECT_THAT(result.err, Not(HasSubstr("could not be followed")));
    const size_t at = result.err.find("buffer full: ");
    ASSERT_NE(at, std::string::npos) << result.err;
    EXPECT_THAT(std::stol(result.err.substr(at + 13)) + Count(";SpinA"), IsOver(540)) << result.err;
  }
}

TEST_F(Engines, ADenialOfPerfEventsIsToldWithItsCause) {
  EXPECT_THAT(Run(kAutoWithoutPerf.command + " -o p.folded -- true").err,
              HasSubstr("a seccomp filter denies perf_event_open"));
  EXPECT_THAT(Run(kAuto.command + " -o p.folded -- true").err, Not(HasSubstr("denie")));
  const CommandResult neither =
      Run("restricted no_perf no_ptrace -- vmp record --engine outside -o p.folded -- echo ran");
  EXPECT_EQ(neither.status, 125);
  EXPECT_EQ(neither.out, "");
  EXPECT_THAT(neither.err, HasSubstr("a seccomp filter denies ptrace"));
  Run("restricted no_perf no_ptrace -- vmp record --clock wall -o p.folded -- touchy a");
  EXPECT_THAT(Count(";SpinA"), IsOver(240));
}

}  // namespace
}  // namespace vmp::test
