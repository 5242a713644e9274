// Rules that come after their region, and lookups in the code map as it was.
#include "codemap/internal/registry.h"
#include "codemap/layouts.h"
#include "tests/support/results.h"
#include "tests/support/table_source.h"

namespace vmp::internal {
namespace {

using layouts::AtEntry;
using layouts::FramePointerBody;

constexpr AddressRange kCode{Address(0x1000), 48};

class PendingRulesTest : public testing::Test {
 protected:
  // The second of its three parts has no rules.
  RegionId AddPending() { return registry.AddPending(Layer::kNative, {kCode}, source).value(); }
  bool IsPending(size_t offset) { return registry.Find(kCode.start + offset).Facts().is_pending; }
  static std::optional<UnwindRule> RuleOf(const Match& match) {
    if (match.table == nullptr) return std::nullopt;
    return match.table->Unpack(match.rule);
  }
  Match Import(size_t offset) {
    return registry.FindAndImport(kCode.start + offset, {registry.current_epoch()});
  }
  RegionId OwnerIn(Epoch epoch, Address address = kCode.start) {
    return registry.FindAndImport(address, {epoch}).Facts().location.region;
  }

  CodeMap map;
  Registry& registry = CodeMapAccess::Of(map);
  CodeMap::NameKeeper names{map};
  CodeMap::Reader reader{map};
  std::shared_ptr<test::TableSource> source =
      std::make_shared<test::TableSource>(UnwindTableBuilder()
                                              .Add(CodeOffset{0}, AtEntry())
                                              .AddGap(CodeOffset{16})
                                              .Add(CodeOffset{32}, FramePointerBody())
                                              .Build()
                                              .value());
};

TEST_F(PendingRulesTest, EachPartIsImportedOnceAndOnlyWhenItIsNeeded) {
  AddPending();
  EXPECT_TRUE(IsPending(0) && IsPending(20) && IsPending(40));
  EXPECT_EQ(RuleOf(Import(40)), FramePointerBody());
  EXPECT_EQ(RuleOf(Import(33)), FramePointerBody());
  EXPECT_EQ(source->imports, 1);
  EXPECT_TRUE(IsPending(0) && IsPending(31));
  EXPECT_FALSE(IsPending(32) || IsPending(47));
}

TEST_F(PendingRulesTest, AReaderGetsAPendingRuleWithNoImport) {
  AddPending();
  EXPECT_EQ(reader.RuleAt(kCode.start + 3), AtEntry());
  EXPECT_EQ(reader.RuleAt(kCode.start + 20), std::nullopt);
  EXPECT_EQ(source->imports, 0);
}

TEST_F(PendingRulesTest, APartWithNoRulesFallsBackOnTheArenaOnlyOnceThatIsKnown) {
  AddPending();
  map.AddArena(kCode, "arena", AtEntry(16)).value();
  EXPECT_TRUE(IsPending(20));
  EXPECT_EQ(RuleOf(Import(20)), AtEntry(16));
  EXPECT_EQ(RuleOf(Import(0)), AtEntry());
}

TEST_F(PendingRulesTest, TheFirstRulesToBeAttachedStayAndBadOnesAreRefused) {
  const RegionId id = AddPending();
  const auto table = [](const UnwindRule& rule) {
    return UnwindTableBuilder().Add({}, rule).Build().value();
  };
  ASSERT_THAT(registry.AttachRules(id, {CodeOffset{16}, 8, table(AtEntry(8))}), IsOk());
  ASSERT_THAT(registry.AttachRules(id, {CodeOffset{20}, 8, table(AtEntry(24))}), IsOk());
  EXPECT_EQ(reader.RuleAt(kCode.start + 23), AtEntry(8));
  EXPECT_FALSE(registry.AttachRules(id, {CodeOffset{40}, 9, table(AtEntry())}).ok());
  const RegionId finished = map.Add({{Address(0x2000), 16}}).value();
  EXPECT_FALSE(registry.AttachRules(finished, {{}, 8, table(AtEntry())}).ok());
}

TEST_F(PendingRulesTest, ALibraryThatIsGoneStillGivesItsRulesToAnEarlierSample) {
  const RegionId id = AddPending();
  const Epoch sampled_in = registry.current_epoch();
  map.Remove(id).OrAbort();
  EXPECT_EQ(RuleOf(registry.FindAndImport(kCode.start, {sampled_in})), AtEntry());
  EXPECT_EQ(RuleOf(Import(0)), std::nullopt);
}

using CodeAsItWas = PendingRulesTest;

TEST_F(CodeAsItWas, AnAddressHasTheOwnerThatItHadThen) {
  constexpr Address kElsewhere(0x8000);
  const Epoch empty = registry.current_epoch();
  const RegionId first = map.Add({kCode}).value();
  const Epoch with_first = registry.current_epoch();
  map.Move(first, kElsewhere).OrAbort();
  const Epoch moved = registry.current_epoch();
  const RegionId second = map.Add({kCode}).value();
  const Epoch with_second = registry.current_epoch();
  const RegionId third = map.Add({kCode}).value();

  EXPECT_EQ(OwnerIn(empty), RegionId::kNone);
  EXPECT_EQ(OwnerIn(with_first), first);
  EXPECT_EQ(OwnerIn(with_first, kElsewhere), RegionId::kNone);
  EXPECT_EQ(OwnerIn(moved), RegionId::kNone);
  EXPECT_EQ(OwnerIn(moved, kElsewhere), first);
  EXPECT_EQ(OwnerIn(with_second), second);
  EXPECT_EQ(OwnerIn(registry.current_epoch()), third);
}

// A library is found only after it has begun to run.
TEST_F(CodeAsItWas, ALibraryThatWasFoundLaterCountsUnlessTheLoaderHadDeniedIt) {
  const Epoch sampled_in = registry.current_epoch();
  const RegionId library = AddPending();
  EXPECT_EQ(OwnerIn(sampled_in), library);
  const SampleMoment denied{.epoch = sampled_in, .may_be_in_unseen_image = false};
  EXPECT_EQ(registry.FindAndImport(kCode.start, denied).region, nullptr);
}

TEST_F(CodeAsItWas, AnOwnerThatHasBeenForgottenIsUnknownRatherThanWrong) {
  map.Add({kCode}).value();
  const Epoch long_ago = registry.current_epoch();
  for (int i = 0; i < 10'000; ++i) map.Add({kCode}).value();
  EXPECT_EQ(OwnerIn(long_ago), RegionId::kNone);
}

}  // namespace
}  // namespace vmp::internal
