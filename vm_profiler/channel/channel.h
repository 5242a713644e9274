// The memory that `vmp` shares with the agents that it has put into a program's processes. After
// start-up, a process needs no descriptor or path to reach it.
#pragma once

#include <csignal>
#include <string>

#include "codemap/result.h"
#include "vm_profiler/channel/event_ring.h"
#include "vm_profiler/channel/settings.h"

namespace vmp::cli {

// The signal by which the agent of `vmp record` takes samples. Its default action is to do nothing,
// so a program cannot be killed by resetting its handler or by calling exec. It does not queue, so
// it cannot overflow a queue, which the kernel would answer with SIGIO.
inline constexpr int kSampleSignal = SIGURG;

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
