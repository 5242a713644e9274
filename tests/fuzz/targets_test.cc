// A short run of each fuzz target, on seeded changes to its seed.
#include "tests/fuzz/targets.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "tests/fuzz/walker_target.h"
#include "vm_profiler/walk/memory.h"

namespace vmp::fuzz {
namespace {

// Returns how many of the inputs were meaningful.
int TryChangesTo(const std::string& seed, const std::function<bool(Bytes)>& run) {
  std::mt19937 random(1);
  int meaningful = 0;
  for (int round = 0; round < 5000; ++round) {
    std::vector<uint8_t> input(seed.begin(), seed.end());
    for (int change = 0; change < round % 5; ++change)
      input[random() % input.size()] = static_cast<uint8_t>(random());
    if (round % 7 == 6) input.resize(random() % input.size());
    meaningful += run(input) ? 1 : 0;
  }
  return meaningful;
}

TEST(FuzzTargets, KeepTheirPromises) {
  for (const Target& target : Targets())
    EXPECT_GT(TryChangesTo(target.seed, target.run), 800) << target.name;
}

using internal::LocalMemory;

// Each reads as the walker does, unseen by the sanitizers, but leaves out one check.
void ReadWordPastStackPointer(const Context& context, const ThreadStacks& stacks) {
  if (stacks.own.bounds.Contains(context.registers.sp()))
    LocalMemory::WordAt(context.registers.sp() + 8 * kWordSize);
}
void ReadEndOfRecord(const Context& /*context*/, const ThreadStacks& stacks) {
  const Address record = Address::Of(stacks.own.interpreted_frames.load());
  if (LocalMemory().CanRead({record, kWordSize}))
    LocalMemory::WordAt(record + sizeof(InterpretedFrame) - kWordSize);
}
void ReadEndOfLabelsText(const Context& /*context*/, const ThreadStacks& stacks) {
  LocalMemory memory;
  const Address place = Address::Of(stacks.own.labels.load());
  Label label;
  if (memory.LoadBytes(place, {reinterpret_cast<char*>(&label), sizeof label}) &&
      memory.CanRead({Address::Of(label.key), kWordSize}))
    LocalMemory::WordAt(Address::Of(label.key) + label.key_size);
}

TEST(FuzzTargets, TheWalkersFindsAPlantedOverread) {
  const std::string seed = std::ranges::find(Targets(), "walker", &Target::name)->seed;
  for (const PlantedRead planted :
       {ReadWordPastStackPointer, ReadEndOfRecord, ReadEndOfLabelsText}) {
    const auto run = [planted](Bytes input) { return WalkStacks(input, planted); };
    ASSERT_TRUE(run({reinterpret_cast<const uint8_t*>(seed.data()), seed.size()}));
    EXPECT_DEATH(TryChangesTo(seed, run), "");
  }
}

}  // namespace
}  // namespace vmp::fuzz
