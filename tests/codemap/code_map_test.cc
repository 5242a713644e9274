#include "codemap/code_map.h"

#include <algorithm>
#include <list>
#include <map>
#include <random>

#include "codemap/internal/registry.h"
#include "codemap/layouts.h"
#include "tests/support/results.h"

namespace {
int allocations_before_failure = -1;
}  // namespace

[[gnu::noinline]] void* operator new(size_t size) {
  if (allocations_before_failure == 0) throw std::bad_alloc();
  if (allocations_before_failure > 0) --allocations_before_failure;
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace vmp {
namespace {

using layouts::AtEntry;
using testing::ElementsAre;

// Rules are told apart by how much they pop.
Region RegionAt(uintptr_t start, size_t size, std::string name = "f", int32_t popped = -1) {
  Region region{{Address(start), size}, {std::move(name)}};
  if (popped >= 0) {
    region.rules = UnwindTableBuilder().Add(CodeOffset{0}, AtEntry(popped)).Build().value();
  }
  return region;
}

class CodeMapTest : public testing::Test {
 protected:
  std::string NameAt(uintptr_t address) {
    const CodeMap::Reader reader(map);
    const std::optional<CodeLocation> location = reader.Find(Address(address));
    if (!location) return "none";
    const std::optional<LocationDescription> description = map.Describe(*location);
    return description ? description->frames[0].function.name + "+" + ToHex(Raw(location->offset))
                       : "undescribed";
  }
  std::optional<UnwindRule> RuleAt(uintptr_t address) {
    return CodeMap::Reader(map).RuleAt(Address(address));
  }
  internal::Registry& registry() { return internal::CodeMapAccess::Of(map); }

  CodeMap map;
};

TEST_F(CodeMapTest, FindsExactlyTheBytesOfARegion) {
  ASSERT_THAT(map.Add(RegionAt(0x1000, 0x10)), IsOk());
  EXPECT_EQ(NameAt(0xfff), "none");
  EXPECT_EQ(NameAt(0x1000), "f+0x0");
  EXPECT_EQ(NameAt(0x100f), "f+0xf");
  EXPECT_EQ(NameAt(0x1010), "none");
}

TEST_F(CodeMapTest, APartialOverlapEvictsWholeRegions) {
  const RegionId left = map.Add(RegionAt(0x1000, 0x100, "left")).value();
  ASSERT_THAT(map.Add(RegionAt(0x1100, 0x100, "right")), IsOk());
  ASSERT_THAT(map.Add(RegionAt(0x1200, 0x100, "neighbour")), IsOk());
  ASSERT_THAT(map.Add(RegionAt(0x10ff, 2, "new")), IsOk());
  EXPECT_EQ(NameAt(0x1000), "none");
  EXPECT_EQ(NameAt(0x1100), "new+0x1");
  EXPECT_EQ(NameAt(0x1180), "none");
  EXPECT_EQ(NameAt(0x1200), "neighbour+0x0");
  EXPECT_THAT(map.Remove(left), FailsWith("is not registered"));
  EXPECT_THAT(map.Move(left, Address(0x9000)), FailsWith("is not registered"));
}

TEST_F(CodeMapTest, ARegionCanSlideOverItself) {
  const RegionId id = map.Add(RegionAt(0x1000, 0x100)).value();
  ASSERT_THAT(map.Move(id, Address(0x1010)), IsOk());
  EXPECT_EQ(NameAt(0x1000), "none");
  EXPECT_EQ(NameAt(0x1100), "f+0xf0");
  EXPECT_EQ(map.RangeOf(id), (AddressRange{Address(0x1010), 0x100}));
}

TEST_F(CodeMapTest, LayersRankOverrideRegionNativeArena) {
  ASSERT_THAT(map.AddOverride(RegionAt(0x1000, 0x10, "override", 8)), IsOk());
  ASSERT_THAT(map.Add(RegionAt(0x1000, 0x20, "region", 16)), IsOk());
  ASSERT_THAT(registry().Add(internal::Layer::kNative, RegionAt(0x1000, 0x30, "elf", 24)), IsOk());
  ASSERT_THAT(map.AddArena({Address(0x1000), size_t{8} << 30}, "arena", AtEntry(32)), IsOk());
  EXPECT_EQ(NameAt(0x1000), "override+0x0");
  EXPECT_EQ(NameAt(0x1010), "region+0x10");
  EXPECT_EQ(NameAt(0x1020), "elf+0x20");
  EXPECT_EQ(NameAt(0x1030), "arena+0x30");
  for (int32_t layer = 0; layer < 4; ++layer) {
    EXPECT_EQ(RuleAt(0x1000 + 0x10 * static_cast<uintptr_t>(layer)), AtEntry(8 + 8 * layer));
  }
  EXPECT_EQ(RuleAt(size_t{7} << 30), AtEntry(32));
}

TEST_F(CodeMapTest, NameAndRuleFallThroughSeparately) {
  ASSERT_THAT(map.AddArena({Address(0x1000), 0x1000}, "arena", AtEntry(8)), IsOk());
  ASSERT_THAT(map.Add(RegionAt(0x1100, 0x100, "no rules")), IsOk());
  ASSERT_THAT(map.AddOverride(RegionAt(0x1180, 0x10, "", 16)), IsOk());
  EXPECT_EQ(NameAt(0x1100), "no rules+0x0");
  EXPECT_EQ(RuleAt(0x1100), AtEntry(8));
  EXPECT_EQ(NameAt(0x1184), "no rules+0x84");
  EXPECT_EQ(RuleAt(0x1184), AtEntry(16));
}

TEST_F(CodeMapTest, AnAliasShowsWhateverIsAtTheOriginal) {
  const RegionId alias = map.AddAlias({Address(0x9000), 0x1000}, Address(0x1000)).value();
  ASSERT_THAT(map.Add(RegionAt(0x1100, 0x10, "added later", 8)), IsOk());
  EXPECT_EQ(NameAt(0x9104), "added later+0x4");
  EXPECT_EQ(RuleAt(0x9104), AtEntry(8));
  EXPECT_EQ(NameAt(0x9200), "none");
  ASSERT_THAT(map.Remove(alias), IsOk());
  EXPECT_EQ(NameAt(0x9104), "none");
}

TEST_F(CodeMapTest, AliasesThatLoopFindNothing) {
  ASSERT_THAT(map.AddAlias({Address(0x1000), 0x10}, Address(0x2000)), IsOk());
  ASSERT_THAT(map.AddAlias({Address(0x2000), 0x10}, Address(0x1000)), IsOk());
  EXPECT_EQ(NameAt(0x1000), "none");
}

TEST_F(CodeMapTest, ExpandsInlinedCallsWithTheirCallSites) {
  const SourceFunction outer{"outer", "a.js", 1};
  const SourceFunction middle{"middle", "a.js", 10};
  const SourceFunction inner{"inner", "b.js", 20};
  const RegionId id =
      map.Add({.range = {Address(0x1000), 0x100},
               .function = outer,
               .tier = Tier::kOptimized,
               .positions = {{CodeOffset{4}, {2, 5}}, {CodeOffset{8}, {21}, InlinedCallIndex{1}}},
               .inlined_calls = {{middle, {3}}, {inner, {11}, InlinedCallIndex{0}}}})
          .value();
  const auto frames = [&](uint32_t offset) {
    return map.Describe({id, CodeOffset{offset}}).value_or(LocationDescription{}).frames;
  };
  EXPECT_THAT(frames(3), ElementsAre(SourceFrame{outer, {1}}));
  EXPECT_THAT(frames(7), ElementsAre(SourceFrame{outer, {2, 5}}));
  EXPECT_THAT(frames(8), ElementsAre(SourceFrame{outer, {3}}, SourceFrame{middle, {11}},
                                     SourceFrame{inner, {21}}));
}

TEST_F(CodeMapTest, RejectsBadRegionsAndKeepsWhatWasThere) {
  const RegionId id = map.Add(RegionAt(0x1000, 0x10, "good")).value();
  EXPECT_THAT(map.Add(RegionAt(0x1000, 0, "g")),
              FailsWith("region 'g' of 0 bytes: its size is zero"));
  EXPECT_THAT(map.Add(RegionAt(0, 8)), FailsWith("address zero"));
  EXPECT_THAT(map.Add(RegionAt(UINTPTR_MAX - 4, 8)), FailsWith("past the end of memory"));
  EXPECT_THAT(map.Add(RegionAt(0x1000, size_t{4} << 30)), FailsWith("4 GiB"));
  EXPECT_THAT(map.Move(id, Address(UINTPTR_MAX)), FailsWith("past the end of memory"));
  EXPECT_THAT(map.AddAlias({Address(0x1000), 0x10}, Address(0x1008)),
              FailsWith("its own original"));

  Region region = RegionAt(0x1000, 4);
  region.rules = UnwindTableBuilder().Add(CodeOffset{4}, AtEntry()).Build().value();
  EXPECT_THAT(map.Add(region), FailsWith("unwind row at offset 0x4 is past the end"));
  region.tier = Tier::kInterpreted;
  EXPECT_THAT(map.Add(region), FailsWith("bytecode has no unwind rules"));

  region = RegionAt(0x1000, 4);
  region.positions = {{CodeOffset{2}}, {CodeOffset{1}}};
  EXPECT_THAT(map.Add(region), FailsWith("position at offset 0x1 is out of order"));
  region.positions = {{CodeOffset{0}, {}, InlinedCallIndex{0}}};
  EXPECT_THAT(map.Add(region), FailsWith("not in the list"));
  region.inlined_calls = {{.caller = InlinedCallIndex{0}}};
  EXPECT_THAT(map.Add(region), FailsWith("does not come before it"));
  EXPECT_EQ(NameAt(0x1000), "good+0x0");
}

TEST_F(CodeMapTest, KeepsPositionsOfAnyWidthAndNamesUpToTheLimit) {
  Region region = RegionAt(0x1000, 0x2000000, std::string(kLongestRegionName, 'x'));
  region.function.line = 500;
  region.positions = {{CodeOffset{1}, {499, 256}}, {CodeOffset{0x1000000}, {UINT32_MAX, 65536}}};
  const RegionId id = map.Add(region).value();
  for (const PositionRow& row : region.positions) {
    EXPECT_TRUE(map.Describe({id, row.start}).value_or(LocationDescription()).frames ==
                (std::vector<SourceFrame>{{region.function, row.position}}));
  }
  region.function.name += 'x';
  EXPECT_THAT(map.Add(region), FailsWith("longer than 1 MiB"));
}

TEST_F(CodeMapTest, AChangeThatRunsOutOfMemoryChangesNothing) {
  for (uintptr_t i = 0; i < 100; ++i) map.Add(RegionAt(0x1000 + 0x10 * i, 0x10, "old")).value();
  const Region evicting = RegionAt(0x1000, 0x30, "new", 8);
  int failures = 0;
  for (bool added = false; !added;) {
    ASSERT_EQ(NameAt(0x1020), "old+0x0");
    Region copy = evicting;
    allocations_before_failure = failures;
    added = map.Add(std::move(copy)).ok();
    allocations_before_failure = -1;
    if (!added) ++failures;
    map.Add(RegionAt(0x9000, 0x10)).value();
  }
  EXPECT_GT(failures, 5);
  EXPECT_EQ(NameAt(0x1020), "new+0x20");
  EXPECT_EQ(NameAt(0x1030), "old+0x0");
}

TEST_F(CodeMapTest, SharesEqualTablesAndFreesThemWithTheLastUser) {
  const RegionId first = map.Add(RegionAt(0x1000, 0x10, "a", 8)).value();
  const RegionId second = map.Add(RegionAt(0x2000, 0x20, "b", 8)).value();
  ASSERT_THAT(map.Add(RegionAt(0x3000, 0x10, "c", 16)), IsOk());
  EXPECT_EQ(registry().distinct_table_count(), 2);
  ASSERT_THAT(map.Remove(first), IsOk());
  EXPECT_EQ(RuleAt(0x2000), AtEntry(8));
  ASSERT_THAT(map.Remove(second), IsOk());
  EXPECT_EQ(registry().distinct_table_count(), 1);
}

TEST_F(CodeMapTest, AStalledReaderDelaysOnlyReclamation) {
  const RegionId id = map.Add(RegionAt(0x1000, 0x10)).value();
  {
    const CodeMap::Reader stalled(map);
    for (int i = 0; i < 1000; ++i) ASSERT_THAT(map.Add(RegionAt(0x1000, 0x10)), IsOk());
    EXPECT_TRUE(map.Describe({id}));
  }
  ASSERT_THAT(map.Add(RegionAt(0x2000, 0x10)), IsOk());
  EXPECT_FALSE(map.Describe({id}));
}

TEST_F(CodeMapTest, ReadersNestPastTheirSlots) {
  const RegionId id = map.Add(RegionAt(0x1000, 0x10)).value();
  std::list<CodeMap::Reader> readers;
  for (size_t i = 0; i <= internal::Epochs::kSlotCount; ++i) readers.emplace_back(map);
  EXPECT_TRUE(readers.back().Find(Address(0x1000)));
  while (readers.size() > 1) readers.pop_front();
  ASSERT_THAT(map.Remove(id), IsOk());
  EXPECT_TRUE(map.Describe({id}));
}

TEST_F(CodeMapTest, NamesLastUntilTheKeeperHasPassedTheirRetirement) {
  CodeMap::NameKeeper keeper(map);
  const RegionId id = map.Add(RegionAt(0x1000, 0x10)).value();
  const auto survives_pass = [&](const auto& during) {
    keeper.BeginPass();
    during();
    keeper.EndPass();
    return map.Describe({id}).has_value();
  };
  std::optional<CodeMap::Reader> producer;
  EXPECT_TRUE(survives_pass([&] {
    producer.emplace(map);
    map.Remove(id).OrAbort();
  }));
  EXPECT_TRUE(survives_pass([&] { producer.reset(); })) << "its sample may have missed this pass";
  EXPECT_FALSE(survives_pass([] {}));
}

// One layer, as a list that is searched from end to end.
class Model {
 public:
  void Place(RegionId id, AddressRange range) {
    std::erase_if(regions, [&](const auto& old) { return old.second.Overlaps(range); });
    regions[id] = range;
  }
  std::optional<CodeLocation> Find(Address address) const {
    for (const auto& [id, range] : regions) {
      if (range.Contains(address)) {
        return CodeLocation{id, static_cast<CodeOffset>(address - range.start)};
      }
    }
    return std::nullopt;
  }

  std::map<RegionId, AddressRange> regions;
};

class ModelTest : public CodeMapTest, public testing::WithParamInterface<unsigned> {
 protected:
  Address AnyAddress() { return Address(0x1000 + random() % 200'000); }

  void Add() {
    const Region region =
        RegionAt(AnyAddress().value(), 1 + random() % (random() % 200 == 0 ? 5000 : 40));
    const bool overrides = random() % 8 == 0;
    const RegionId id = (overrides ? map.AddOverride(region) : map.Add(region)).value();
    ASSERT_GT(id, last_id) << "ids are never reused";
    last_id = id;
    layers[overrides ? 0 : 1].Place(id, region.range);
  }

  void MoveOrRemove(bool move) {
    RegionId id{1 + random() % (Raw(last_id) + 1)};
    Model& model = layers[random() % 8 == 0 ? 0 : 1];
    if (const auto live = model.regions.lower_bound(id); live != model.regions.end()) {
      id = live->first;
    } else if (layers[0].regions.contains(id) || layers[1].regions.contains(id)) {
      return;
    }
    const Address to = AnyAddress();
    auto entry = model.regions.extract(id);
    ASSERT_EQ((move ? map.Move(id, to) : map.Remove(id)).ok(), !entry.empty());
    if (entry && move) model.Place(id, {to, entry.mapped().size});
  }

  void Check(Address address) {
    const std::optional<CodeLocation> overridden = layers[0].Find(address);
    ASSERT_EQ(CodeMap::Reader(map).Find(address),
              overridden ? overridden : layers[1].Find(address));
  }

  std::mt19937 random{GetParam()};
  std::array<Model, 2> layers;
  RegionId last_id = RegionId::kNone;
};

// The map grows to three levels of tree, and shrinks back to nothing.
TEST_P(ModelTest, AgreesWithAListUnderRandomOperations) {
  size_t most_regions = 0;
  for (int step = 0; step < 12'000 && !HasFailure(); ++step) {
    const bool growing = step < 6000;
    if (random() % 100 < (growing ? 75U : 5U)) {
      Add();
    } else {
      MoveOrRemove(/*move=*/random() % 3 == 0);
    }
    Check(AnyAddress());
    most_regions = std::max(most_regions, layers[1].regions.size());
    if (step % 2000 != 0) continue;
    for (const auto& [id, range] : layers[1].regions) {
      for (const Address edge : {range.start - 1, range.start, range.end() - 1}) Check(edge);
    }
  }
  EXPECT_GT(most_regions, 32 * 32);
  EXPECT_LT(layers[1].regions.size(), 32);
}

INSTANTIATE_TEST_SUITE_P(Seeds, ModelTest, testing::Values(1U, 2U, 3U));

}  // namespace
}  // namespace vmp
