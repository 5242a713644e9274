#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "vm_profiler/chain/chain_reader.h"
#include "vm_profiler/walk.h"
#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

// The frame chains of another process, and the descriptions of the places that samples have met in
// them. One thread at a time.
class RemoteChains final : public PlaceStore {
 public:
  explicit RemoteChains(const MemoryReader& process) : process_(process) {}

  // Both ignore a chain that is known already.
  void Add(const ChainProgram& program);
  void AddPublishedAt(Address published_chains);
  // For the child of a fork, which may be gone before its own memory can be read.
  void InheritFrom(const RemoteChains& parent);
  // Says that the process has a chain which is not known yet, and may never be.
  void set_has_unread_chain(bool has_one) { has_unread_chain_ = has_one; }
  bool empty() const { return programs_.empty() && !has_unread_chain_; }

  // Merges the chains of a thread that is not running into a walk of it.
  WalkResult Merge(const Registers& registers, Address thread_pointer, std::span<Frame> frames,
                   const WalkResult& walk);

  std::optional<LocationDescription> Describe(RegionId place) const;
  // Forgets the places that nothing has mentioned for a while. `time` is that of the next sample.
  void AdvanceTo(std::chrono::nanoseconds time);

  PlaceDescription* BeginIfNew(RegionId place) override;
  void End(RegionId place, PlaceDescription& description, bool is_whole) override;

 private:
  using Places = std::unordered_map<RegionId, LocationDescription>;

  bool Has(uint64_t fingerprint) const;

  const MemoryReader& process_;
  std::vector<std::unique_ptr<ChainProgram>> programs_;
  bool has_unread_chain_ = false;
  Places recent_;
  Places older_;
  std::chrono::nanoseconds next_ageing_at_{};
  PlaceDescription scratch_{};
};

}  // namespace vmp::internal
