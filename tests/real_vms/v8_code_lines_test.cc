// What the adapter does with a V8 whose objects it cannot read. node_test has the real ones.
#include <gtest/gtest.h>

#include <array>

#include "vm_profiler/adapters/v8/code_lines.h"

namespace vmp::v8_adapter {
namespace {

class V8CodeLines : public testing::Test {
 protected:
  V8CodeLines() {
    // Each word looks like a pointer to an object, and leads to the array itself or to nothing.
    for (size_t i = 0; i < junk.size(); ++i)
      junk[i] = i % 2 == 0 ? Address::Of(&junk[i]) + 1 : Address(0x1001);
    const auto line_of = [](int character) { return static_cast<uint32_t>(character / 10); };
    lines
        .AddBytecode({{Address(0x10000), 16}, {"f"}, Tier::kInterpreted}, "a.js:1:1",
                     {{CodeOffset{0}, {20}}, {CodeOffset{4}, {30}}}, line_of)
        .value();
  }

  Region CodeIn(Tier tier) const { return {{Address::Of(&junk[8]), 64}, {"f"}, tier}; }

  std::array<Address, 32> junk;
  CodeMap map;
  CodeLines lines{map, 13};
};

TEST_F(V8CodeLines, OptimizedCodeKeepsTheLinesOfItsOwnFunction) {
  Region region = CodeIn(Tier::kOptimized);
  EXPECT_FALSE(lines.Describe(region, "a.js:1:1", {{CodeOffset{0}, {30}}, {CodeOffset{8}, {77}}}));
  ASSERT_EQ(region.positions.size(), 2);
  EXPECT_EQ(region.positions[0].position.line, 3);
  EXPECT_EQ(region.positions[1].position.line, 0);
  EXPECT_TRUE(region.inlined_calls.empty());
}

TEST_F(V8CodeLines, BaselineCodeGetsNoLines) {
  Region region = CodeIn(Tier::kBaseline);
  EXPECT_FALSE(lines.Describe(region, "a.js:1:1", {}));
  EXPECT_TRUE(region.positions.empty());
}

}  // namespace
}  // namespace vmp::v8_adapter
