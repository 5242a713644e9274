#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "vm_profiler/cli/save_hook.h"
#include "vm_profiler/outside/plan.h"
#include "vm_profiler/view.h"

namespace vmp::cli {

inline constexpr int kExitOwnFailure = 125;
inline constexpr int kExitCannotRun = 126;
inline constexpr int kExitNotFound = 127;

struct RecordOptions {
  using Seconds = std::chrono::duration<double>;

  internal::Plan plan;
  std::optional<internal::BurstOptions> bursts;  // Only for `vmp verify`.
  Profile::Metric metric = Profile::Metric::kTime;
  Seconds delay{};
  Seconds duration{};  // Zero for no limit.
  Seconds every{};     // Zero for one window.
  bool paused = false;
  bool merge = false;
  std::vector<std::string> outputs;
  View view;
  Profile::LabelSet labels;  // Every sample gets these.
  std::string on_save;
  std::shared_ptr<SaveHook> save_hook;  // It runs `on_save`, if there is one.
  // One of these two is set.
  int process = 0;
  std::vector<std::string> command;
};

// Runs the command under the profiler, and returns its exit status. If a signal ended the command,
// ends this process with the same signal instead. With a process to attach to, it returns zero.
int Record(RecordOptions options);

}  // namespace vmp::cli
