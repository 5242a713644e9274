#include "vm_profiler/alloc/block_sampler.h"

#include "vm_profiler/alloc/byte_trials.h"

namespace vmp::internal {

void BlockSampler::Configure(const AllocationOptions& options) {
  interval_ = options.interval;
  seed_ = options.seed.value_or(MonotonicTime().count());
  countdowns_seeded_ = 0;
}

void BlockSampler::OnAllocation(const NewBlock& block, hook_support::Generation generation,
                                hook_support::Countdown& countdown) {
  // A thread keeps to one interval until it sees the next generation, or its weights would be
  // wrong.
  if (countdown.generation != generation) countdown.interval = interval_;
  const ByteTrials trials(countdown.interval);
  if (countdown.generation != generation) {
    countdown.generation = generation;
    uint64_t seed = seed_;
    countdown.random_state = ByteTrials::NextRandom(seed) + ++countdowns_seeded_;
    countdown.random_state = ByteTrials::NextRandom(countdown.random_state);
    trials.Draw(countdown);
    if (countdown.Passes(generation, block.size)) return;
  }
  // Trials have no memory, so the rest of this block's bytes need none.
  trials.Draw(countdown);
  Sample(block, trials.InverseChance(block.size));
}

MallocPtr<LiveBlock> BlockSampler::MakeLiveBlock(const NewBlock& block, double count) {
  auto live = TryMake<LiveBlock>();
  if (live == nullptr) return nullptr;
  live->heap = block.heap;
  live->id = AllocationId{Raw(first_id_) + sample_count_++};
  live->estimated_bytes = Profile::Allocation{.size = block.size, .count = count}.estimated_bytes();
  live->address = block.address;
  return live;
}

void BlockSampler::Follow(MallocPtr<LiveBlock> block) {
  LiveTable& table = live(block->heap);
  OnFree(table.Insert(std::move(block)));
}

}  // namespace vmp::internal
