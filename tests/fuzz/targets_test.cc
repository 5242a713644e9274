// A short run of each fuzz target, on seeded changes to its seed.
#include "tests/fuzz/targets.h"

#include <gtest/gtest.h>

#include <random>

namespace vmp::fuzz {
namespace {

TEST(FuzzTargets, KeepTheirPromises) {
  for (const Target& target : Targets()) {
    SCOPED_TRACE(target.name);
    std::mt19937 random(1);
    int meaningful = 0;
    for (int round = 0; round < 5000; ++round) {
      std::vector<uint8_t> input(target.seed.begin(), target.seed.end());
      for (int change = 0; change < round % 5; ++change)
        input[random() % input.size()] = static_cast<uint8_t>(random());
      if (round % 7 == 6) input.resize(random() % input.size());
      meaningful += target.run(input) ? 1 : 0;
    }
    EXPECT_GT(meaningful, 800);
  }
}

}  // namespace
}  // namespace vmp::fuzz
