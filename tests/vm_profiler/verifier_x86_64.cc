#include "codemap/layouts.h"
#include "tests/support/results.h"
#include "tests/vm_profiler/verifier_longjmp.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/verifier.h"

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

CalleeThatUsesRbp:
  push %rbp       # 0x0
  mov %rsp, %rbp  # 0x1
  call 1f         # 0x4
  leave           # 0x9
  ret             # 0xa
1:
  push %rbp       # 0xb
  xor %ebp, %ebp  # 0xc
  pop %rbp        # 0xe
  ret             # 0xf

StoresNothingOverItsReturnAddress:
  .cfi_startproc
  vpxor %xmm0, %xmm0, %xmm0
  vmaskmovps %xmm0, %xmm0, -8(%rsp)
  ret
  .cfi_endproc
  .popsection
)");
extern "C" void TwoFunctions(int64_t);
extern "C" void CalleeThatUsesRbp();
extern "C" void StoresNothingOverItsReturnAddress();

namespace vmp {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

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
              testing::MatchesRegex("two \\[stub\\]: reached 6 of 7 instructions; never 0xc\n"
                                    "Frames by source of rule: [^\n]*\nexact at .*"));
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

TEST(Verifier, TheFrameThatLosesARegisterIsBlamedAndNotTheOneThatNeedsIt) {
  const Layout with_rbp = layouts::FramePointerFunction();
  const UnwindTable rules = UnwindTableBuilder()
                                .Add(CodeOffset{0x0}, with_rbp[0])
                                .Add(CodeOffset{0x1}, with_rbp[1])
                                .Add(CodeOffset{0x4}, layouts::FramePointerBody())
                                .Add(CodeOffset{0xa}, layouts::AtEntry())
                                .Add(CodeOffset{0xc}, layouts::FixedSizeFrame(8)[1])
                                .Add(CodeOffset{0xf}, layouts::AtEntry())
                                .Build()
                                .value();
  const RegionId id = ProcessCodeMap()
                          .Add({{Address::Of(&CalleeThatUsesRbp), 0x10}, {"f"}, Tier::kStub, rules})
                          .value();
  const VerifyReport report = Verify(CalleeThatUsesRbp).value();
  ProcessCodeMap().Remove(id).OrAbort();
  EXPECT_THAT(report.mismatches,
              ElementsAre(testing::AllOf(Field(&Mismatch::place, "f+0xe"),
                                         Field(&Mismatch::problem, "loses the caller's rbp"))))
      << report;
}

TEST(Verifier, AMaskedStoreDoesNotEndTheCallsThatItLeavesAlone) {
  const VerifyReport report = Verify(StoresNothingOverItsReturnAddress).value();
  EXPECT_TRUE(report.exact()) << report;
}

TEST(Verifier, CopesWithLongjmp) {
  const VerifyReport report = test::VerifyLongjmps();
  EXPECT_TRUE(report.exact()) << report;
}

}  // namespace
}  // namespace vmp
