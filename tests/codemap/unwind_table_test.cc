#include "codemap/unwind_table.h"

#include <random>

#include "codemap/abi/win64_x86_64.h"
#include "codemap/internal/packed_rule.h"
#include "codemap/layouts.h"
#include "tests/support/results.h"

namespace vmp {
namespace {

using enum Register;
using layouts::AtEntry;
using layouts::FramePointerBody;

Result<UnwindTable> TableOf(const UnwindRule& rule) {
  return UnwindTableBuilder().Add(CodeOffset{0x20}, rule).Build();
}

TEST(UnwindTable, RowsAreByteGranularAndMayHaveGaps) {
  const UnwindTable table = UnwindTableBuilder()
                                .Add(CodeOffset{2}, AtEntry())
                                .Add(CodeOffset{3}, FramePointerBody())
                                .AddGap(CodeOffset{10})
                                .Add(CodeOffset{11}, AtEntry(16))
                                .Build()
                                .value();
  EXPECT_EQ(table.RuleAt(CodeOffset{1}), std::nullopt);
  EXPECT_EQ(table.RuleAt(CodeOffset{2}), AtEntry());
  EXPECT_EQ(table.RuleAt(CodeOffset{3}), FramePointerBody());
  EXPECT_EQ(table.RuleAt(CodeOffset{9}), FramePointerBody());
  EXPECT_EQ(table.RuleAt(CodeOffset{10}), std::nullopt);
  EXPECT_EQ(table.RuleAt(CodeOffset{1000}), AtEntry(16));
}

TEST(UnwindTable, ASliceStartsWithTheRuleInForceAndEndsWithItsPart) {
  UnwindTableBuilder builder;
  builder.Add(CodeOffset{0}, AtEntry()).Add(CodeOffset{4}, FramePointerBody());
  builder.AddGap(CodeOffset{8}).Add(CodeOffset{12}, AtEntry(16));
  const UnwindTable slice = builder.Build()->Slice(CodeOffset{6}, 6);
  EXPECT_EQ(slice.RuleAt(CodeOffset{0}), FramePointerBody());
  EXPECT_EQ(slice.RuleAt(CodeOffset{1}), FramePointerBody());
  EXPECT_EQ(slice.RuleAt(CodeOffset{2}), std::nullopt);
  EXPECT_EQ(slice.row_count(), 2);
}

TEST(UnwindTable, MergesEqualNeighbours) {
  UnwindTableBuilder builder;
  builder.Add(CodeOffset{0}, AtEntry()).Add(CodeOffset{5}, AtEntry());
  EXPECT_EQ(builder.Build()->row_count(), 1);
}

TEST(UnwindTable, CompiledCodesRulesFitAWord) {
  EXPECT_TRUE(internal::PackedRule::Common(AtEntry(128)));
  EXPECT_TRUE(internal::PackedRule::Common(FramePointerBody().With(kR15, Location::AtCfa(-56))));
  EXPECT_FALSE(internal::PackedRule::Common({Cfa::At(kRsp, 0), Location::In(kR10)}));
}

TEST(UnwindTable, AWin64RuleFitsAWordWithAllEightRegistersPushedOrInTheHomeSpace) {
  using Packed = internal::BasicPackedRule<internal::Win64Abi>;
  UnwindRule pushed{Cfa::At(kRsp, 60'000), Location::AtCfa(-8)};
  int32_t slot = -8;
  for (const Register reg : internal::Win64Abi::kCalleeSaved)
    pushed = pushed.With(reg, Location::AtCfa(slot -= 8));
  const UnwindRule homed = pushed.With(kRbx, Location::AtCfa(0)).With(kRsi, Location::AtCfa(24));
  for (const UnwindRule& rule : {pushed, homed})
    EXPECT_EQ(Packed::Common(rule).value_or(Packed()).Unpack(), rule);
  EXPECT_FALSE(internal::PackedRule::Common(pushed)) << "System V does not preserve rsi or rdi";
  EXPECT_FALSE(Packed::Common(AtEntry().With(kRbx, Location::AtCfa(-16)))) << "it has no red zone";
}

TEST(UnwindTable, KeepsARulesProvenanceWhetherOrNotItPacks) {
  for (UnwindRule rule : {AtEntry(), UnwindRule{Cfa::At(kRsp, 0), Location::In(kR10)}}) {
    rule.provenance = Provenance::kInferred;
    EXPECT_EQ(TableOf(rule)->RuleAt(CodeOffset{0x20}).value_or(UnwindRule()).provenance,
              Provenance::kInferred);
  }
}

TEST(UnwindTable, KeepsAnyRuleExactlyWhetherOrNotItPacks) {
  std::mt19937 random(1);
  const auto bytes = [&random] {
    const auto size = static_cast<int32_t>(1 + random() % (1U << (random() % 24)));
    return random() % 8 == 0 ? size : size * kWordSize;
  };
  for (int i = 0; i < 20'000; ++i) {
    UnwindRule rule{Cfa::At(kRbp, bytes()), Location::AtCfa(-bytes())};
    rule = rule.With(static_cast<Register>(random() % 16),
                     Location::AtCfa(rule.return_address.offset - bytes()));
    ASSERT_EQ(TableOf(rule)->RuleAt(CodeOffset{0x20}), rule);
  }
}

TEST(UnwindTableBuilder, NamesTheRowAndTheCauseOfNonsense) {
  const Cfa cfa = Cfa::At(kRsp, 8);
  const Location return_address = Location::AtCfa(-8);
  EXPECT_THAT(TableOf({cfa}), FailsWith("row at offset 0x20 (cfa=rsp+8 ra=unchanged): the return "
                                        "address has no location"));
  EXPECT_THAT(TableOf({Cfa::At(kRsp, -8), return_address}), FailsWith("below the stack pointer"));
  EXPECT_THAT(TableOf({Cfa::At(Register{16}, 8), return_address}), FailsWith("does not exist"));
  EXPECT_THAT(TableOf({cfa, Location::AtCfa(0)}), FailsWith("in the caller's frame"));
  EXPECT_THAT(TableOf({cfa, Location::CfaPlus(-8)}), FailsWith("points into the stack"));
  EXPECT_THAT(TableOf(AtEntry().With(kRbx, return_address)), FailsWith("rbx shares its slot"));
  EXPECT_THAT(TableOf({Cfa::Computed(ExpressionId{0}), return_address}), FailsWith("not added"));
  UnwindRule interpreter = AtEntry();
  interpreter.interpreter = {.position = Location::In(kR12), .position_shift = 64};
  EXPECT_THAT(TableOf(interpreter), FailsWith("position shift"));
}

TEST(UnwindTableBuilder, AllowsTheRedZoneAndNothingLower) {
  EXPECT_THAT(TableOf(AtEntry().With(kRbx, Location::At(kRsp, -128))), IsOk());
  EXPECT_THAT(TableOf(AtEntry().With(kRbx, Location::At(kRsp, -136))), FailsWith("red zone"));
  EXPECT_THAT(TableOf(AtEntry().With(kRbx, Location::AtCfa(-144))), FailsWith("red zone"));
  EXPECT_THAT(TableOf({Cfa::LoadedFrom(kRsp, -136), Location::AtCfa(-8)}), FailsWith("red zone"));
}

TEST(UnwindTableBuilder, RejectsRowsOutOfOrderAndStartsAfreshAfterBuild) {
  UnwindTableBuilder builder;
  builder.Add(CodeOffset{4}, AtEntry()).Add(CodeOffset{4}, FramePointerBody());
  EXPECT_THAT(builder.Build(), FailsWith("0x4 does not come after the row at 0x4"));
  EXPECT_THAT(builder.Add(CodeOffset{0}, AtEntry()).Build(), IsOk());
}

TEST(UnwindTableBuilder, NeedsAnOffsetForEachStateOfALayout) {
  EXPECT_THAT(UnwindTableBuilder().Add(layouts::FramePointerFunction(), {CodeOffset{0}}).Build(),
              FailsWith("4 states, but 1 offsets"));
}

}  // namespace
}  // namespace vmp
