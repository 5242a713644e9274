#include "vm_profiler/alloc/relayed_sampler.h"

#include "vm_profiler/alloc/active_sampler.h"

namespace vmp::internal {
namespace {

class RelayedSampler final : public BlockSampler {
 public:
  explicit RelayedSampler(const AgentLink& link) : link_(link) {}

  void OnFree(MallocPtr<LiveBlock> block) override {
    if (block == nullptr) return;
    const BlockEvent event{
        .id = block->id, .estimated_bytes = block->estimated_bytes, .heap = block->heap};
    link_.send(EventKind::kFree, std::array{PartOf(event)});
  }

  void OnProblem(std::string_view problem) override {
    link_.send(EventKind::kProblem, {&problem, 1});
  }

 protected:
  void Sample(const NewBlock& block, double count) override {
    if (!link_.is_recording()) return;
    MallocPtr<LiveBlock> live = MakeLiveBlock(block, count);
    if (live == nullptr) {
      OnProblem("there was no memory for some allocation samples");
      return;
    }
    const BlockEvent event{live->id, block.size, count, live->estimated_bytes, block.heap};
    link_.send_with_stack(EventKind::kAllocation,
                          std::array{PartOf(event), block.type.substr(0, kLongestTypeName)},
                          block.caller);
    Follow(std::move(live));
  }

 private:
  const AgentLink& link_;
};

constinit std::atomic<bool> is_relayed{false};

}  // namespace

void RelayAllocations(const AgentLink& link, Profile::Heap heap) {
  // A sampler is never destroyed, since a fork may have caught it half changed.
  alignas(RelayedSampler) static std::array<std::byte, sizeof(RelayedSampler)> room;
  if (is_relayed.exchange(true)) active_sampler::AbandonAfterFork();
  auto* sampler = new (room.data()) RelayedSampler(link);
  sampler->Configure({.interval = link.allocation_interval()});
  active_sampler::Connect(*sampler, heap == Profile::Heap::kNative,
                          heap == Profile::Heap::kManaged);
}

bool AreAllocationsRelayed() { return is_relayed; }

}  // namespace vmp::internal
