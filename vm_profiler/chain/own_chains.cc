#include "vm_profiler/chain/own_chains.h"

#include "codemap/internal/other_locations.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/chain/compiler.h"

namespace vmp {
namespace internal::own_chains {
namespace {

constinit PublishedChains published;

std::optional<LocationDescription> DescribePlace(RegionId id) {
  return IsPlaceId(id) ? places.load()->Find(id) : std::nullopt;
}

// If two threads race here, the loser's cache is never touched, and so takes no memory.
bool MakeRoomForPlaces() {
  if (Exist()) return true;
  PlaceCache* none = nullptr;
  places.compare_exchange_strong(none, PlaceCache::Create());
  return Exist();
}

}  // namespace

Status Add(const ChainProgram& program) {
  if (!MakeRoomForPlaces())
    return Error{ErrorCode::kSystem, "there is no memory for the names of a frame chain"};
  describe_other_location = DescribePlace;
  for (PublishedChains::Slot& slot : published.slots) {
    uint64_t claim = 0;
    if (slot.claim.compare_exchange_strong(claim, program.fingerprint)) {
      slot.program = program;
      slot.is_ready.store(true, std::memory_order_release);
      if (const auto notify = on_added.load()) notify(published, program);
      return {};
    }
    if (claim == program.fingerprint) return {};
  }
  return Error{ErrorCode::kWrongState, "a process may have at most eight frame chains"};
}

void Read(const Registers& registers, Address thread_pointer, PlaceStore& store, ChainSink& sink) {
  LocalChainMemory memory;
  for (const PublishedChains::Slot& slot : published.slots) {
    if (slot.claim.load(std::memory_order_relaxed) == 0) return;
    if (slot.is_ready.load(std::memory_order_acquire))
      ReadChain(slot.program, {registers, thread_pointer, memory}, store, sink);
  }
}

}  // namespace internal::own_chains

Status AddFrameChain(const FrameChain& chain) {
  const hook_support::ScopedOwnWork own_work;
  const Result<std::unique_ptr<internal::ChainProgram>> program = internal::CompileChain(chain);
  return program.ok() ? internal::own_chains::Add(*program.value()) : program.error();
}

}  // namespace vmp
