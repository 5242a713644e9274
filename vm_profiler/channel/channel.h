// The memory that `vmp` shares with the agents that it has put into a program's processes. After
// start-up, a process needs no descriptor or path to reach it.
#pragma once

#include <csignal>
#include <string>

#include "codemap/result.h"
#include "vm_profiler/channel/event_ring.h"
#include "vm_profiler/link/agent_link.h"
#include "vm_profiler/verify/verdict.h"

namespace vmp::cli {

// The signal by which the agent of `vmp record` takes samples. Its default action is to do nothing,
// so a program cannot be killed by resetting its handler or by calling exec. It does not queue, so
// it cannot overflow a queue, which the kernel would answer with SIGIO.
inline constexpr int kSampleSignal = SIGURG;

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

struct Channel {
  // What Create returns. The channel and its path last until this process exits.
  struct Created {
    Channel* channel;
    std::string path;
  };
  static Result<Created> Create();
  // Makes one that has no path, and that no other process can open.
  static Result<Created> CreateUnshared();
  // Returns null if the path does not lead to the channel of this version of `vmp`. It allocates
  // nothing, and keeps no descriptor.
  static Channel* Open(const char* path);

  void SetPaused(bool pause);
  void Close();

  Settings settings;
  std::atomic<pid_t> program{0};
  std::atomic<bool> paused{false};
  // The value of `paused` that has been acted on. `vmp start` and `vmp stop` wait for it to change.
  FutexWord program_paused;
  FutexWord changes;  // Wakes the agents of `vmp verify` when they have something to do.
  EventRing events;
};

}  // namespace vmp::cli
