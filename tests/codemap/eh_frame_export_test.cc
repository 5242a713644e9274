// tests/publish checks what is written here against the unwinders and debuggers that read it.
#include "codemap/eh_frame/export.h"
#include "codemap/eh_frame/import.h"
#include "codemap/layouts.h"
#include "tests/support/results.h"

namespace vmp::test {
namespace {

constexpr AddressRange kCode{Address(0x7f12'3456'0000), 100'000};
constexpr layouts::LinkRegisters kLinks{Register{8}, Register{10}, Register{11}};

UnwindTable ReadBack(const UnwindTable& rules, std::optional<Address> section_address = {}) {
  const std::vector<uint8_t> section = ExportEhFrame(rules, kCode, section_address).value();
  const ImportedRules imported =
      ImportEhFrame(section, section_address.value_or(Address(0x1000)), kCode).value();
  EXPECT_THAT(imported.skipped, testing::IsEmpty());
  return imported.rules;
}

void ExpectSameRules(const UnwindTable& actual, const UnwindTable& expected) {
  ASSERT_GT(expected.row_count(), 0);
  for (size_t i = 0; i < expected.row_count(); ++i) {
    const uint32_t start = Raw(expected.row(i).start);
    for (const uint32_t offset : {start, std::max(start, 1U) - 1, uint32_t{kCode.size - 1}})
      EXPECT_EQ(actual.RuleAt(CodeOffset{offset}), expected.RuleAt(CodeOffset{offset})) << offset;
  }
}

// The rows grow further and further apart.
UnwindTable TableOf(const Layout& layout) {
  UnwindTableBuilder builder;
  for (uint32_t i = 0; i < layout.size(); ++i) builder.Add(CodeOffset{i * i * i * 11}, layout[i]);
  return builder.Build().value();
}

TEST(ExportEhFrame, EveryLayoutReadsBackAsItWas) {
  for (const Layout& layout :
       {layouts::FramelessLeaf(32), layouts::FramePointerFunction(16),
        layouts::FixedSizeFrame(4096, 48), layouts::TailCallShuffle(kLinks, 96),
        layouts::DroppingAdaptor(kLinks), layouts::ArgumentsAdaptor(kLinks),
        layouts::EntryFrame()}) {
    ExpectSameRules(ReadBack(TableOf(layout)), TableOf(layout));
    ExpectSameRules(ReadBack(TableOf(layout), kCode.start - 4096), TableOf(layout));
  }
}

TEST(ExportEhFrame, EveryKindOfLocationReadsBack) {
  const UnwindRule body = layouts::FramePointerBody();
  const Register saved = cpu::kCalleeSaved[1];
  const UnwindTable rules = TableOf({
      body.With(saved, Location::AtCfa(12)),
      body.With(saved, Location::At(Register{1}, -1000)),
      body.With(saved, Location::In(Register{1}, 24)),
      body.With(saved, Location::Undefined()),
      body.With(cpu::kStackPointer, Location::At(cpu::kFramePointer, -8)),
      {Cfa::LoadedFrom(cpu::kStackPointer, 8, 16), Location::AtCfa(-8)},
      {Cfa::At(Register{0}, 16), Location::AtCfa(-8)},
      {Cfa::At(Register{1}, -16), Location::AtCfa(-8)},
      layouts::Outermost(),
  });
  ExpectSameRules(ReadBack(rules), rules);
}

TEST(ExportEhFrame, GapsAndSignalFramesGetFdesOfTheirOwn) {
  UnwindRule signal_frame = layouts::FramePointerBody();
  signal_frame.signal_frame = true;
  const UnwindTable rules = UnwindTableBuilder()
                                .Add(CodeOffset{4}, layouts::AtEntry())
                                .AddGap(CodeOffset{8})
                                .Add(CodeOffset{16}, layouts::FramePointerBody())
                                .Add(CodeOffset{20}, signal_frame)
                                .Build()
                                .value();
  if (cpu::kLinkRegister) {
    EXPECT_THAT(ExportEhFrame(rules, kCode), FailsWith("its link register"));
  } else {
    ExpectSameRules(ReadBack(rules), rules);
  }
  EXPECT_THAT(ExportEhFrame({}, kCode).value(), testing::ElementsAre(0, 0, 0, 0));
}

TEST(ExportEhFrame, ATablesOwnExpressionIsCopied) {
  // DW_OP_breg1 0, DW_OP_lit7, DW_OP_or
  const std::vector<uint8_t> expression = {0x71, 0x00, 0x37, 0x21};
  UnwindTableBuilder builder;
  builder.Add({}, {Cfa::Computed(builder.AddExpression(expression)), Location::AtCfa(-8)});
  const std::vector<uint8_t> section = ExportEhFrame(builder.Build().value(), kCode).value();
  // DW_CFA_def_cfa_expression, and the length.
  const std::vector<uint8_t> instruction = {0x0f, 0x04, 0x71, 0x00, 0x37, 0x21};
  EXPECT_FALSE(std::ranges::search(section, instruction).empty());
}

TEST(ExportEhFrame, ASectionThatIsTooFarFromTheCodeIsRefused) {
  EXPECT_THAT(ExportEhFrame(TableOf(layouts::FramelessLeaf()), kCode, Address(0x1000)),
              FailsWith("2 GiB or more from the code"));
}

}  // namespace
}  // namespace vmp::test
