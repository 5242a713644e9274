#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "vm_profiler/cli/channel.h"
#include "vm_profiler/profile.h"

namespace vmp::cli {

inline constexpr int kExitOwnFailure = 125;
inline constexpr int kExitCannotRun = 126;
inline constexpr int kExitNotFound = 127;

struct RecordOptions {
  using Seconds = std::chrono::duration<double>;

  Settings sampling;
  Profile::Metric metric = Profile::Metric::kTime;
  Seconds delay{};
  Seconds duration{};  // Zero for no limit.
  Seconds every{};     // Zero for one window.
  bool paused = false;
  std::vector<std::string> outputs;
  std::vector<std::string> command;
};

// Returns the command's exit status, or ends this process by the signal that ended the command.
int Record(RecordOptions options);

}  // namespace vmp::cli
