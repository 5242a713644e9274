#pragma once

#include <list>

#include "vm_profiler/discover/discovery.h"
#include "vm_profiler/profile.h"
#include "vm_profiler/verify/burst_trace.h"

namespace vmp::internal {

// The verifier behind `vmp verify`: it steps short bursts of this process's threads as they run.
// Any thread may call it, but no signal handler.
//
// It takes over SIGTRAP, and its threads may outlive main. So a process has at most one, and never
// destroys it.
class BurstVerifier {
 public:
  // A running session must keep `discovery` up to date.
  BurstVerifier(Discovery& discovery, const BurstOptions& options);

  // Starting twice, or stopping twice, does nothing. `signal` is for the timer.
  Status Start(int signal);
  void Stop();
  Status AddThisThread();

  // Returns what was found since the last call, in the form that verdict.h describes.
  Profile TakeFindings();

 private:
  class SteppedThread;
  struct Findings {
    std::map<BurstFinding, int64_t> steps;
    ProvenanceCounts frames{};
  };

  void RemoveThisThread();
  void RepairChild();

  [[gnu::tls_model(
      "initial-exec")]] static constinit thread_local std::atomic<SteppedThread*> this_thread_;

  Discovery& discovery_;
  const BurstOptions options_;
  ThreadInterrupter interrupter_;
  ThreadExitHook exit_hook_;

  // `mutex_` guards these.
  CodeMap::NameKeeper names_;
  bool is_running_ = false;
  bool has_forked_ = false;  // Since the last AddThisThread.
  std::list<SteppedThread*> threads_;
  Findings findings_;
  QuickMutex mutex_{LockRank::kBursts, [this](bool /*was_held*/) { RepairChild(); }};
};

}  // namespace vmp::internal
