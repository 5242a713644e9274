#include "vm_profiler/verifier.h"

#include <dlfcn.h>
#include <unistd.h>

#include <csetjmp>
#include <sstream>
#include <thread>

#include "codemap/layouts.h"
#include "tests/support/results.h"
#include "tests/support/workloads.h"
#include "vm_profiler/profiler.h"

// Stands for generated code: it has no unwind data but what a test registers.
asm(R"(
  .pushsection .text
TwoFunctions:
  push %rdi       # 0x0
  call 1f         # 0x1
  ret             # 0x6
1:
  test %rdi, %rdi # 0x7
  jz 2f           # 0xa
  xor %eax, %eax  # 0xc
2:
  ret $8          # 0xe
  .popsection
)");
extern "C" void TwoFunctions(int64_t);

namespace vmp {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::StartsWith;

class HandWrittenCode : public testing::Test {
 protected:
  VerifyReport VerifyWith(const Layout& layout) {
    const std::vector starts = {CodeOffset{0}, CodeOffset{1}, CodeOffset{5}, CodeOffset{7}};
    const UnwindTable rules = UnwindTableBuilder().Add(layout, starts).Build().value();
    id = ProcessCodeMap()
             .Add({{Address::Of(&TwoFunctions), 0x11}, {"two"}, Tier::kStub, rules})
             .value();
    return Verify([this] {
             TwoFunctions(0);
             RunUnverified([this] { ProcessCodeMap().Remove(id).OrAbort(); });
           })
        .value();
  }

  Layout layout = {layouts::AtEntry(), layouts::FixedSizeFrame(8)[1], layouts::AtEntry(),
                   layouts::AtEntry(8)};
  RegionId id = RegionId::kNone;
};

TEST_F(HandWrittenCode, RightRulesAreExactAndTheReportListsWhatNeverRan) {
  const VerifyReport report = VerifyWith(layout);
  EXPECT_TRUE(report.exact()) << report;
  ASSERT_EQ(report.coverage.size(), 1);
  EXPECT_EQ(report.coverage[0].reached_count, 6);
  EXPECT_THAT(report.coverage[0].never_reached,
              ElementsAre(Field(&RegionCoverage::Instruction::disassembly, "xor eax, eax")));
  EXPECT_THAT(testing::PrintToString(report),
              StartsWith("two [stub]: reached 6 of 7 instructions; never 0xc\nexact at "));
}

TEST_F(HandWrittenCode, AWrongLeafRuleIsReportedInFull) {
  layout[1] = layouts::AtEntry();
  const VerifyReport report = VerifyWith(layout);
  EXPECT_EQ(report.exact_steps, report.steps - 1);
  ASSERT_EQ(report.mismatches.size(), 1) << report;
  const Mismatch& mismatch = report.mismatches[0];
  EXPECT_EQ(mismatch.location, (CodeLocation{id, CodeOffset{1}}));
  EXPECT_EQ(mismatch.place, "two+0x1");
  EXPECT_EQ(mismatch.disassembly, "call 0x7");
  EXPECT_EQ(mismatch.rule, layouts::AtEntry());
  EXPECT_THAT(mismatch.expected[1], HasSubstr("VerifyWith"));
  EXPECT_THAT(mismatch.actual, ElementsAre("two+0x1", "0x0"));
}

TEST_F(HandWrittenCode, ACallersRuleThatForgetsThePopIsBlamedAndNotItsCallee) {
  layout[2] = layout[1];
  const VerifyReport report = VerifyWith(layout);
  EXPECT_THAT(report.mismatches,
              testing::UnorderedElementsAre(
                  testing::AllOf(Field(&Mismatch::place, "two+0x5"), Field(&Mismatch::steps, 3),
                                 Field(&Mismatch::disassembly, "call 0x7")),
                  Field(&Mismatch::place, "two+0x6")))
      << report;
}

TEST_F(HandWrittenCode, AWalkThatSkipsAFrameFailsOnceThatFrameIsReturnedTo) {
  layout[3] = layouts::FixedSizeFrame(16)[1];
  const VerifyReport report = VerifyWith(layout);
  EXPECT_EQ(report.exact_steps, report.steps - 3) << report;
}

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
  for (const std::string build : {"gcc_bfd", "gcc_bfd_ibt", "clang_lld"}) {
    void* plugin = dlopen(("tests/support/plugin_" + build + ".so").c_str(), RTLD_LAZY);
    auto* work = reinterpret_cast<int64_t (*)(int64_t)>(dlsym(plugin, "PluginMain"));
    const VerifyReport lazy = Verify([work] { work(2); }).value();
    const VerifyReport bound = Verify([work] { work(2); }).value();
    EXPECT_TRUE(lazy.exact()) << build << '\n' << lazy;
    EXPECT_TRUE(bound.exact()) << build << '\n' << bound;
    EXPECT_GT(lazy.steps, bound.steps + 500) << "the first call goes through the dynamic loader";
  }
}

TEST(Verifier, CopesWithLongjmp) {
  const VerifyReport report = Verify([] {
                                static jmp_buf target;
                                static std::function<void()> jump = [] { longjmp(target, 1); };
                                static int jumps = 0;
                                setjmp(target);
                                if (++jumps <= 3) test::Recurse(20, jump);
                              }).value();
  EXPECT_TRUE(report.exact()) << report;
}

// Just before it jumps to a handler, libgcc overwrites its own return address with the handler's.
// Its unwind data really is wrong from there to the jump, and nowhere else may anything be.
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
  EXPECT_LT(report.steps - report.exact_steps, 2 * 80);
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
