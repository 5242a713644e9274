// The frame chains that have been added in this process.
#pragma once

#include <atomic>

#include "vm_profiler/chain/chain_reader.h"
#include "vm_profiler/chain/place_cache.h"
#include "vm_profiler/os/thread_stacks.h"

namespace vmp::internal {

// `vmp` reads this from outside.
//
// Invariant: a slot goes to the thread that changes its `claim` from zero to a program's
// fingerprint. That thread fills in `program` and then sets `is_ready`, after which nothing
// changes.
struct PublishedChains {
  struct Slot {
    std::atomic<uint64_t> claim{0};
    std::atomic<bool> is_ready{false};
    ChainProgram program;
  };

  std::array<Slot, 8> slots;
};

namespace own_chains {

// Any thread may call this, but no signal handler.
Status Add(const ChainProgram& program);
// If this is set, Add calls it with each chain that is new.
inline constinit std::atomic<void (*)(const PublishedChains&, const ChainProgram&)> on_added{
    nullptr};

// The rest is async-signal-safe, and touches no thread-local.

// It is null until there is a chain.
inline constinit std::atomic<PlaceCache*> places{nullptr};
inline bool Exist() { return places.load(std::memory_order_acquire) != nullptr; }

// Reads every chain of one of this process's threads.
void Read(const Registers& registers, Address thread_pointer, PlaceStore& store, ChainSink& sink);

}  // namespace own_chains
}  // namespace vmp::internal
