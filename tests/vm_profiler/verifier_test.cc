#include "vm_profiler/verifier.h"

#include <dlfcn.h>
#include <unistd.h>

#include <sstream>
#include <thread>

#include "tests/support/results.h"
#include "tests/support/workloads.h"

namespace vmp {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Verifier, NativeCodeIsExactThroughLibcTheVdsoAndSystemCalls) {
  const VerifyReport report =
      Verify([] {
        std::ostringstream text;
        text << 3.25 << getppid() << std::chrono::steady_clock::now().time_since_epoch().count();
        std::array numbers = {3, 1, 2};
        qsort(numbers.data(), numbers.size(), sizeof(int), [](const void* a, const void* b) {
          return *static_cast<const int*>(a) - *static_cast<const int*>(b);
        });
      }).value();
  EXPECT_TRUE(report.exact()) << report;
  EXPECT_GT(report.steps, 2000);
}

TEST(Verifier, LazyAndBoundCallsThroughEachKindOfPltAreExact) {
  for (const std::string build : {"gcc_bfd", "gcc_bfd_hardened", "clang_lld"}) {
    void* plugin = dlopen(("tests/support/plugin_" + build + ".so").c_str(), RTLD_LAZY);
    auto* work = reinterpret_cast<int64_t (*)(int64_t)>(dlsym(plugin, "PluginMain"));
    const VerifyReport lazy = Verify([work] { work(2); }).value();
    const VerifyReport bound = Verify([work] { work(2); }).value();
    EXPECT_TRUE(lazy.exact()) << build << '\n' << lazy;
    EXPECT_TRUE(bound.exact()) << build << '\n' << bound;
    EXPECT_GT(lazy.steps, bound.steps + 500) << "the first call goes through the dynamic loader";
  }
}

// Just before it jumps to a handler, libgcc overwrites its own return address with the handler's.
// Its unwind data really is wrong from there to the jump, and nowhere else may anything be. A link
// register is overwritten sooner, along with the other saved registers.
TEST(Verifier, CopesWithExceptions) {
  int caught = 0;
  const VerifyReport report = Verify([&caught] {
                                for (int i = 0; i < 2; ++i) {
                                  try {
                                    test::Recurse(3, [] { throw std::exception(); });
                                  } catch (const std::exception&) {
                                    ++caught;
                                  }
                                }
                              }).value();
  EXPECT_EQ(caught, 2);
  EXPECT_GT(report.steps, 10'000);
  EXPECT_LT(report.steps - report.exact_steps, 2 * (cpu::kLinkRegister ? 1000 : 80));
  EXPECT_THAT(report.mismatches,
              testing::Each(Field(&Mismatch::place, StartsWith("_Unwind_RaiseException"))))
      << report;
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
  EXPECT_THAT(Verify([] { test::RunInChild([] { return 0; }); })->stopped_early,
              HasSubstr("starts a thread"));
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
