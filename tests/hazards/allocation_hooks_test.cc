#include <gmock/gmock.h>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

class AllocationHooks : public InstalledTree {
 protected:
  // Records every allocation, with a watchdog. Count then gives bytes.
  std::string Record(const std::string& metric, const std::string& command,
                     const std::string& preload = "") {
    const CommandResult result = Run(
        "rm -f *.folded; tagging=$tree/tests/hazards/tagging_allocator.so\nLD_PRELOAD=" + preload +
        " timeout 60 vmp record --alloc 1 --metric " + metric + "-bytes -o p.folded -- " + command);
    EXPECT_EQ(result.status, 0) << result.err;
    return result.err;
  }
};

TEST_F(AllocationHooks, EveryFormIsCountedOnceWithEachAllocator) {
  const std::map<std::string, std::string> symbols = {{"", "gnu_get_libc_version"},
                                                      {"libjemalloc.so.2", "mallctl"},
                                                      {"libtcmalloc_minimal.so.4", "tc_version"}};
  for (const auto& [library, symbol] : symbols) {
    SCOPED_TRACE(library);
    const std::string command = "allocating_program forms needs " + symbol;
    EXPECT_THAT(Record("alloc", command, library), HasSubstr("(100.00%)"));
    EXPECT_EQ(Count(";LeakWithEveryForm"), 131'071);
    EXPECT_EQ(Count(";FreeWithEveryForm"), 14 * 64);
    Record("live", command, library);
    EXPECT_EQ(Count(";LeakWithEveryForm "), 131'071);
    EXPECT_EQ(Count(";FreeWithEveryForm"), 0);
    EXPECT_EQ(Count(";SurviveFailures "), 500);
  }
}

TEST_F(AllocationHooks, WorkFromBeforeMainUntilAfterExitEvenIfDlsymAllocates) {
  for (const char* preload : {"", "$tagging"}) {
    Record("alloc", "allocating_program thread atexit fork", preload);
    EXPECT_EQ(Count(";BeforeMain "), 101);
    EXPECT_EQ(Count(";InThreadLocalDestructor "), 102);
    EXPECT_EQ(Count(";AfterExitHasBegun "), 103);
    EXPECT_EQ(Count("InForkedChild"), 0);
    EXPECT_EQ(Count("vmp::cli") + Count("vmp::internal"), 0);
    ASSERT_EQ(Files().size(), 2);
    EXPECT_EQ(Count(";InForkedChild ", Files()[1]), 104);
  }
}

TEST_F(AllocationHooks, APreloadedAllocatorGetsEveryBlockBeforeOrAfterThem) {
  Record("alloc", "allocating_program tags", "$tagging");
  EXPECT_EQ(Count(";CheckTags"), 3000);
  // In front, it is its own requests that are seen, each with a header.
  Record("alloc", R"(sh -c "LD_PRELOAD=$tagging:\$LD_PRELOAD exec allocating_program tags")");
  EXPECT_EQ(Count(";CheckTags"), 1000 + 2 * 1016);
}

TEST_F(AllocationHooks, AnAddressMayGoToAnotherThreadBeforeFreeOrReallocReturns) {
  Record("live", "allocating_program hand_over", "$tagging");
  EXPECT_EQ(Count(";TakeOverAddress "), 2 * 777);
  EXPECT_EQ(Count(";HandOverAddresses "), 0);
}

TEST_F(AllocationHooks, AProgramsOwnOperatorsLeaveNoFalseLeak) {
  Record("live", "own_operators_program");
  EXPECT_EQ(Count(";main;operator new"), 1016);
  EXPECT_EQ(Count(";main "), 0);
  EXPECT_EQ(Run("static_own_operators_program").out, "done\n");
}

TEST_F(AllocationHooks, ThePreloadLibrarysOwnAllocationsAreLeftOut) {
  EXPECT_THAT(Record("alloc", "sh -c :"), testing::Not(HasSubstr("libvmp_")));
}

TEST_F(AllocationHooks, LiveBlocksOutlastAWindowButNotAnExec) {
  Record("live", "allocating_program forms exec thread");
  EXPECT_EQ(Count(";LeakWithEveryForm"), 0);
  EXPECT_EQ(Count(";BeforeMain "), 101);
  Run("rm *; vmp record --alloc 1 --metric live-bytes --every 0.2 -o p.folded -- "
      "allocating_program forms sleep");
  ASSERT_GE(Files().size(), 2);
  EXPECT_EQ(Count(";LeakWithEveryForm", Files().back()), 131'071);
}

TEST_F(AllocationHooks, StayOffAndSayWhyWhenAnotherToolOwnsMalloc) {
  // GCC 12's sanitizer cannot start under recent kernels' address randomization.
  const CommandResult sanitized =
      Run("setarch -R true && fixed='setarch -R'\nASAN_OPTIONS=detect_leaks=0 $fixed vmp record "
          "--alloc 1 -o p.folded -- asan_program");
  EXPECT_EQ(sanitized.out, "done\n");
  EXPECT_THAT(sanitized.err, HasSubstr("cannot be sampled: AddressSanitizer owns malloc"));
  const CommandResult tracked =
      Run("heaptrack jit_test_vm --alloc 64k --metric live-bytes \"$examples/leak.vm\"");
  EXPECT_THAT(tracked.err, HasSubstr("cannot be sampled: heaptrack owns malloc"));
  EXPECT_THAT(tracked.err, HasSubstr("remember  (leak.vm:14)"));
  EXPECT_THAT(
      Record("alloc", "sh -c 'LD_PRELOAD=libjemalloc.so.2:$LD_PRELOAD exec allocating_program'"),
      HasSubstr("another allocator or tool comes before them"));
}

TEST_F(AllocationHooks, BadFlagsAreRefusedBeforeTheProgramRuns) {
  const std::map<std::string, std::string> messages = {
      {"--alloc 0", "'0' is not a whole number"},
      {"--alloc=-1", "'-1' is not"},
      {"--alloc 1.5m", "'1.5m' is not"},
      {"--alloc 2048g", "'2048g' is not"},
      {"--metric live-bytes", "needs --alloc"},
      {"--clock none", "needs --alloc"},
      {"--alloc 1 --metric bytes", "--metric"},
      {"--alloc 1 --clock none --metric time", "needs a --clock"}};
  for (const auto& [flags, message] : messages) {
    const CommandResult result = Run("vmp record " + flags + " -- echo ran");
    EXPECT_EQ(result.status, 125) << flags;
    EXPECT_EQ(result.out, "");
    EXPECT_THAT(result.err, HasSubstr(message));
  }
  EXPECT_THAT(Run("vmp record --alloc 2MiB --clock none -- true").err,
              HasSubstr("(one per 2.0 MiB)"));
}

}  // namespace
}  // namespace vmp::test
