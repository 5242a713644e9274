#pragma once

#include <array>
#include <optional>

#include "vm_profiler/link/agent_link.h"
#include "vm_profiler/verify/verdict.h"

namespace vmp::cli {

// What `vmp` asks of every agent.
struct Settings {
  Clock clock = Clock::kCpu;
  uint32_t hz = 1000;
  uint64_t allocation_interval = 0;              // Zero if allocations are not sampled.
  std::optional<internal::BurstOptions> bursts;  // Only for `vmp verify`.

  // Whether the agent handles signals at all. It then samples the threads that publish records, and
  // stands by for those whose stacks outgrow perf's copies.
  bool uses_signals = false;
  internal::SignalRole role = internal::SignalRole::kStandby;  // Of each other thread's timer.
  // Whether `vmp` has to read a process's mappings, since the system does not report them. The
  // process then lets `vmp` catch up before any of them goes away.
  bool waits_for_vmp = false;
  // Where runtimes may write the listings that the agent switches on. It is empty if the agent is
  // to switch none on, and otherwise ends in a zero.
  std::array<char, 64> listing_directory{};
};

}  // namespace vmp::cli
