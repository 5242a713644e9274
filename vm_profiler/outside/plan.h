#pragma once

#include "vm_profiler/channel/settings.h"

namespace vmp::internal {

// What --engine says.
enum class EngineChoice : uint8_t { kAuto, kOutside, kInside };

// What the user has asked for, and what the system allows. The means of sampling follow from those.
struct Plan {
  nanoseconds period() const { return nanoseconds(std::chrono::seconds(1)) / hz; }
  bool uses_cpu_clock() const { return clock == Clock::kCpu; }

  // Whether threads are sampled by copies that the kernel makes, unless they need more.
  bool copies_stacks() const {
    return uses_cpu_clock() && has_perf_events && engine != EngineChoice::kInside;
  }
  // Whether each thread's CPU time is known from its context switches.
  bool tracks_switches() const { return uses_cpu_clock() && has_perf_events; }
  bool stops_threads() const {
    return clock != Clock::kNone && may_stop_threads && engine != EngineChoice::kInside;
  }

  // Returns what the agents are to do. They are left idle wherever `vmp` can manage alone.
  cli::Settings SettingsForAgents() const {
    cli::Settings settings{clock, hz, allocation_interval};
    const bool is_covered = copies_stacks() || (clock == Clock::kWall && stops_threads());
    if (!is_covered && clock != Clock::kNone) settings.role = SignalRole::kEverything;
    if (copies_stacks() && !may_sample_kernel) settings.role = SignalRole::kKernelTime;
    // A stop would serve too, but unlike a signal it can cut a read or a write short.
    settings.uses_signals = uses_cpu_clock() || settings.role == SignalRole::kEverything;
    settings.waits_for_vmp = !has_perf_events;
    return settings;
  }

  EngineChoice engine = EngineChoice::kAuto;
  Clock clock = Clock::kCpu;  // kCpu, kWall or kNone.
  uint32_t hz = 1000;
  uint64_t allocation_interval = 0;
  bool sets_jit_switches = true;
  bool keeps_code = false;

  bool has_agents = false;
  bool has_perf_events = false;
  bool may_sample_kernel = false;
  bool may_stop_threads = false;
};

}  // namespace vmp::internal
