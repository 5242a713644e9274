#include "vm_profiler/verifier.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <sstream>
#include <thread>

#include "tests/support/results.h"
#include "tests/support/workloads.h"
#include "vm_profiler/profiler.h"

namespace vmp {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Verifier, NativeCodeIsExactThroughLibcTheVdsoAndSystemCallsInPlaceAndFromACopy) {
  const auto work = [] {
    std::ostringstream text;
    text << 3.25 << getppid() << std::chrono::steady_clock::now().time_since_epoch().count();
    std::array numbers = {3, 1, 2};
    qsort(numbers.data(), numbers.size(), sizeof(int), [](const void* a, const void* b) {
      return *static_cast<const int*>(a) - *static_cast<const int*>(b);
    });
  };
  using enum VerifyOptions::Unwinder;
  for (const auto unwinder : {kRules, kRulesOnCopy}) {
    const VerifyReport report = Verify(work, {.unwinder = unwinder}).value();
    EXPECT_TRUE(report.exact()) << report;
    EXPECT_GT(report.steps, 2000);
  }
}

TEST(Verifier, TheReportSaysWhereTheRulesCameFrom) {
  const VerifyReport report = Verify([] { test::Recurse(3, [] {}); }).value();
  EXPECT_GT(report.frames_by_provenance[Raw(Provenance::kCompiler)], report.steps);
  EXPECT_THAT(testing::PrintToString(report),
              HasSubstr("Frames by source of rule: VM 0.0%, compiler 100.0%, inferred 0.0%"));
}

void ExpectLazyAndBoundCallsToBeExact(const std::string& build) {
  void* plugin = dlopen(("tests/support/plugin_" + build + ".so").c_str(), RTLD_LAZY);
  ASSERT_NE(plugin, nullptr) << dlerror();
  auto* work = reinterpret_cast<int64_t (*)(int64_t)>(dlsym(plugin, "PluginMain"));
  const VerifyReport lazy = Verify([work] { work(2); }).value();
  const VerifyReport bound = Verify([work] { work(2); }).value();
  EXPECT_TRUE(lazy.exact()) << build << '\n' << lazy;
  EXPECT_TRUE(bound.exact()) << build << '\n' << bound;
  EXPECT_GT(lazy.steps, bound.steps + 500) << "the first call goes through the dynamic loader";
}

TEST(Verifier, CallsThroughGccsPltsAreExact) {
  for (const char* build : {"gcc_bfd", "gcc_bfd_hardened"}) ExpectLazyAndBoundCallsToBeExact(build);
}

TEST(Verifier, CallsThroughClangsPltAreExact) { ExpectLazyAndBoundCallsToBeExact("clang_lld"); }

// Matches a report in which no walk was wrong without a mark.
MATCHER(HasOnlyMarkedMismatches, "") {
  *result_listener << arg;
  return std::ranges::none_of(arg.mismatches, [](const Mismatch& mismatch) {
    return mismatch.problem == "wrong return address";
  });
}

// Verifies two calls of a function that throws.
VerifyReport VerifyCatching(void (*thrower)()) {
  int caught = 0;
  const auto call_and_catch = [&] {
    for (int i = 0; i < 2; ++i) {
      try {
        thrower();
      } catch (const std::exception&) {
        ++caught;
      }
    }
  };
  const VerifyReport report = Verify(call_and_catch).value();
  EXPECT_EQ(caught, 2);
  EXPECT_GT(report.steps, 10'000);
  return report;
}

void Throw() {
  test::Recurse(3, [] { throw std::exception(); });
}

// libgcc overwrites its own saved registers and return address with the handler's, and its unwind
// data does not say so. Only its last few instructions cannot be corrected.
TEST(Verifier, CopesWithExceptions) {
  constexpr int kLandings = 4;  // Each throw lands in a cleanup, and then in its handler.
  const VerifyReport report = VerifyCatching(Throw);
  EXPECT_THAT(report, HasOnlyMarkedMismatches());
  EXPECT_LE(report.steps - report.exact_steps, kLandings * 12) << report;
  EXPECT_THAT(report.mismatches, testing::Each(Field(&Mismatch::place, StartsWith("_Unwind_"))));
}

// The caller of a rethrow needs its frame pointer, of which libgcc overwrites the only copy.
TEST(Verifier, CopesWithCleanupsAndRethrows) {
  const auto rethrow = [] {
    try {
      [[maybe_unused]] const std::string needs_cleanup(100, 'x');
      Throw();
    } catch (...) {
      throw;
    }
  };
  const VerifyReport report = VerifyCatching(rethrow);
  EXPECT_THAT(report, HasOnlyMarkedMismatches());
  EXPECT_GT(report.exact_steps, report.steps * 98 / 100) << report;
}

// The contexts share a stack, since the shadow stack cannot follow a return address off that.
TEST(Verifier, CopesWithSwapcontext) {
  const auto switch_back = [] {
    ucontext_t outer{};
    ucontext_t inner{};
    volatile bool has_switched = false;
    getcontext(&outer);
    if (has_switched) return;
    has_switched = true;
    test::Recurse(3, [&] { swapcontext(&inner, &outer); });
  };
  const VerifyReport report = Verify(switch_back).value();
  EXPECT_THAT(report, HasOnlyMarkedMismatches());
  // With a link register, glibc's code keeps no return address where a rule could find it.
  EXPECT_LE(report.steps - report.exact_steps, cpu::kLinkRegister ? 90 : 0) << report;
}

[[gnu::noinline]] void PushInAHelper(void* place, const void* position) {
  new (place) ScopedInterpretedFrame(ThisThreadStacks().own, position);
}

TEST(Verifier, SaysWhatToChangeAboutARecordOrATier) {
  static constexpr std::array<uint8_t, 8> kBytecode{};
  const auto add_bytecode = [](Tier tier) {
    return ProcessCodeMap()
        .Add({{Address::Of(&kBytecode), kBytecode.size()}, {"script"}, tier})
        .value();
  };
  Stack& stack = ThisThreadStacks().own;
  const auto push_in_place = [&stack] {
    const ScopedInterpretedFrame frame(stack, &kBytecode);
    test::Recurse(1, [] {});
  };
  const auto push_in_a_helper = [&stack] {
    const Stack::Checkpoint checkpoint = stack.Save();
    alignas(ScopedInterpretedFrame) std::array<char, sizeof(ScopedInterpretedFrame)> place{};
    PushInAHelper(place.data(), &kBytecode);
    test::Recurse(1, [] {});
    stack.Restore(checkpoint);
  };
  add_bytecode(Tier::kInterpreted);
  EXPECT_TRUE(Verify(push_in_place)->exact());
  EXPECT_THAT(testing::PrintToString(Verify(push_in_a_helper).value()),
              HasSubstr("not in a helper"));
  const RegionId id = add_bytecode(Tier::kBaseline);
  EXPECT_THAT(testing::PrintToString(Verify(push_in_place).value()),
              HasSubstr("Tier::kInterpreted"));
  ProcessCodeMap().Remove(id).OrAbort();
}

TEST(Verifier, AnExceptionMayLeaveTheFunction) {
  EXPECT_THROW((void)Verify([] { throw std::exception(); }), std::exception);
  EXPECT_TRUE(Verify([] {})->exact());
}

TEST(Verifier, NotWalkableCountsAsInexact) {
  Stack& stack = ThisThreadStacks().own;
  const VerifyReport report = Verify([&stack] { const ScopedNotWalkable scope(stack); }).value();
  EXPECT_FALSE(report.exact());
  EXPECT_THAT(report.mismatches, testing::Each(Field(&Mismatch::problem, "not walkable")));
}

TEST(Verifier, ChecksTheNewestFramesOfAStackThatIsTooDeep) {
  const VerifyReport report = Verify([] { test::Recurse(100, [] {}); }, {.max_depth = 16}).value();
  EXPECT_TRUE(report.exact()) << report;
}

TEST(Verifier, AFurtherCheckCanFailAStep) {
  int steps = 0;
  const auto check = [&steps](auto, auto) { return ++steps == 3 ? "the third step" : ""; };
  const VerifyReport report = Verify([] {}, {.check_walk = check}).value();
  EXPECT_EQ(report.exact_steps, steps - 1);
  EXPECT_THAT(report.mismatches, ElementsAre(Field(&Mismatch::problem, "the third step")));
}

TEST(Verifier, StopsSteppingWhereItMustAndLetsTheFunctionFinish) {
  const VerifyReport limited = Verify([] { test::SpinA(20); }, {.max_steps = 1000}).value();
  EXPECT_EQ(limited.steps, 1000);
  EXPECT_THAT(limited.stopped_early, HasSubstr("step limit"));
  EXPECT_THAT(Verify([] { std::jthread([] {}); })->stopped_early, HasSubstr("blocks SIGTRAP"));
  // A newer glibc's fork blocks every signal first, so this makes the system call itself.
  const auto start_child = [] {
    const auto child = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    if (child == 0) _exit(0);
    waitpid(child, nullptr, 0);
  };
  EXPECT_THAT(Verify(start_child)->stopped_early, HasSubstr("starts a thread"));
}

TEST(Verifier, SkipsWhatItIsToldTo) {
  const VerifyReport report =
      Verify([] {
        test::Recurse(3, [] {
          RunUnverified([] {
            test::SpinA(20);
            EXPECT_THAT(Verify([] {}), FailsWith("another function is being verified"));
          });
        });
      }).value();
  EXPECT_TRUE(report.exact()) << report;
  EXPECT_LT(report.steps, 2000);
}

}  // namespace
}  // namespace vmp
