#include "vm_profiler/outside/code/remote_chains.h"

#include "vm_profiler/chain/own_chains.h"
#include "vm_profiler/link/events.h"
#include "vm_profiler/walk/chain_merger.h"

namespace vmp::internal {
namespace {

// The thread waits for each read, so this reads small blocks, and each only once.
class RemoteChainMemory final : public ChainMemory {
 public:
  explicit RemoteChainMemory(const MemoryReader& process) : process_(process) {}

  bool LoadInPage(Address address, std::span<uint8_t> bytes) override {
    while (!bytes.empty()) {
      const size_t offset = address.value() % kBlockSize;
      const auto [block, is_new] = blocks_.try_emplace(address.value() - offset);
      if (is_new && !process_.Read(address - offset, block->second)) {
        blocks_.erase(block);
        return false;
      }
      const size_t size = std::min(bytes.size(), kBlockSize - offset);
      std::memcpy(bytes.data(), &block->second[offset], size);
      bytes = bytes.subspan(size);
      address = address + size;
    }
    return true;
  }

 private:
  static constexpr size_t kBlockSize = 1024;

  const MemoryReader& process_;
  std::unordered_map<uintptr_t, std::array<uint8_t, kBlockSize>> blocks_;
};

}  // namespace

bool RemoteChains::Has(uint64_t fingerprint) const {
  return std::ranges::count(programs_, fingerprint, &ChainProgram::fingerprint) > 0;
}

void RemoteChains::Add(const ChainProgram& program) {
  // The process may be writing junk where its chains are.
  constexpr size_t kMostChains = 32;
  if (!Has(program.fingerprint) && programs_.size() < kMostChains)
    programs_.push_back(std::make_unique<ChainProgram>(program));
}

void RemoteChains::InheritFrom(const RemoteChains& parent) {
  for (const auto& program : parent.programs_) Add(*program);
}

void RemoteChains::AddPublishedAt(Address published_chains) {
  using Slot = PublishedChains::Slot;
  for (size_t offset = 0; offset < sizeof(PublishedChains); offset += sizeof(Slot)) {
    const Address slot = published_chains + offset;
    const uint64_t claim = ReadValue<uint64_t>(process_, slot + offsetof(Slot, claim)).value_or(0);
    if (claim == 0) return;
    if (Has(claim) || ReadValue<uint8_t>(process_, slot + offsetof(Slot, is_ready)) != 1) continue;
    if (const auto program = ReadValue<ChainProgram>(process_, slot + offsetof(Slot, program)))
      Add(*program);
  }
}

WalkResult RemoteChains::Merge(const Registers& registers, Address thread_pointer,
                               std::span<Frame> frames, const WalkResult& walk) {
  if (walk.end == WalkEnd::kNotWalkable) return walk;
  RemoteChainMemory memory(process_);
  ChainMerger merger(frames, walk);
  for (const auto& program : programs_)
    ReadChain(*program, {registers, thread_pointer, memory}, *this, merger);
  if (has_unread_chain_ && programs_.empty()) merger.EndChain(ChainEnd::kBroken);
  return merger.result();
}

std::optional<LocationDescription> RemoteChains::Describe(RegionId place) const {
  for (const Places* places : {&recent_, &older_}) {
    if (const auto found = places->find(place); found != places->end()) return found->second;
  }
  return std::nullopt;
}

// A place is kept for at least one interval, which is longer than an agent counts on.
void RemoteChains::AdvanceTo(nanoseconds time) {
  if (time < next_ageing_at_) return;
  next_ageing_at_ = time + 2 * kLifeOfDescription;
  older_ = std::exchange(recent_, {});
}

PlaceDescription* RemoteChains::BeginIfNew(RegionId place) {
  recent_.insert(older_.extract(place));
  return recent_.contains(place) ? nullptr : &scratch_;
}

void RemoteChains::End(RegionId place, PlaceDescription& description, bool is_whole) {
  if (is_whole) recent_.emplace(place, description.Expand());
}

}  // namespace vmp::internal
