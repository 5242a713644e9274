#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "codemap/internal/registry.h"
#include "codemap/layouts.h"

namespace vmp::internal {
namespace {

// Each size has its own rule.
Region RegionAt(Address start, size_t size) {
  const UnwindRule rule = layouts::AtEntry(static_cast<int32_t>(size % 100) * 16);
  return {{start, size}, {}, Tier::kBaseline, UnwindTableBuilder().Add({}, rule).Build().value()};
}

TEST(LookupCache, AgreesWithTheTreesThroughEveryKindOfChange) {
  CodeMap map;
  const Registry& registry = CodeMapAccess::Of(map);
  std::mt19937 random(1);
  const auto any_address = [&random] { return Address(0x10000 + random() % 200 * 0x300); };
  std::vector<RegionId> ids = {RegionId::kNone};
  int hits = 0;
  for (int change = 0; change < 3000; ++change) {
    const Region region =
        RegionAt(any_address(), 1 + random() % (change % 16 == 0 ? 0x8000 : 0x800));
    const RegionId old = ids[ids.size() - 1 - random() % std::min<size_t>(ids.size(), 20)];
    switch (random() % 8) {
      case 0:
        ids.push_back(map.AddOverride(region).value());
        break;
      case 1:
        (void)map.AddAlias(region.range, any_address());
        break;
      case 2:
        (void)map.Move(old, any_address());
        break;
      case 3:
      case 4:
        (void)map.Remove(old);
        break;
      default:
        ids.push_back(map.Add(region).value());
    }
    const CodeMap::Reader reader(map);
    for (int i = 0; i < 50; ++i) {
      const Address address = any_address() + 0x10;
      CodeFacts facts;
      hits += registry.cache().Find(address, facts) ? 1 : 0;
      registry.FindFacts(address, facts);
      ASSERT_EQ(facts.location, reader.Find(address).value_or(CodeLocation())) << change;
      ASSERT_EQ(facts.rule, registry.Find(address).rule) << change;
    }
  }
  EXPECT_GT(hits, 3000 * 50 / 4) << "changes elsewhere flush it";
}

TEST(LookupCache, KeepsNothingThatDoesNotFit) {
  LookupCache cache;
  CodeFacts found;
  for (const CodeLocation location : {CodeLocation{RegionId{uint64_t{1} << 34}},
                                      CodeLocation{RegionId{1}, CodeOffset{1 << 27}}}) {
    cache.Store(Address(8), {}, {location});
    EXPECT_FALSE(cache.view().Find(Address(8), found));
  }
  const CodeLocation largest{RegionId{(uint64_t{1} << 34) - 1}, CodeOffset{(1 << 27) - 1}};
  cache.Store(Address(8), {}, {largest});
  ASSERT_TRUE(cache.view().Find(Address(8), found));
  EXPECT_EQ(found.location, largest);
  EXPECT_FALSE(found.is_bytecode || found.is_compiled_script || found.replaces_interpreted_frame);
}

// The addresses all fall in one set, whatever the size.
TEST(LookupCache, ThreadsThatFightOverASetNeverSeeHalfAnEntry) {
  LookupCache cache;
  const auto fight = [&cache](unsigned seed) {
    std::minstd_rand random(seed);
    for (int hits = 0; hits < 200'000;) {
      const auto number = static_cast<uint32_t>(1 + random() % 3);
      const Address address(uintptr_t{number} << 32);
      const CodeFacts right{{RegionId{number}, CodeOffset{number}}, PackedRule::FromBits(number)};
      if (CodeFacts found; cache.view().Find(address, found)) {
        ASSERT_TRUE(found.location == right.location && found.rule == right.rule);
        ++hits;
      } else {
        cache.Store(address, cache.VersionAt(address), right);
      }
    }
  };
  const std::array threads = {std::jthread(fight, 1), std::jthread(fight, 2)};
}

}  // namespace
}  // namespace vmp::internal
