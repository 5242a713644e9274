#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "vm_profiler/interrupter.h"

namespace vmp::cli {

inline constexpr int kExitOwnFailure = 125;
inline constexpr int kExitCannotRun = 126;
inline constexpr int kExitNotFound = 127;

struct RecordOptions {
  using Seconds = std::chrono::duration<double>;

  Clock clock = Clock::kCpu;
  uint32_t hz = 1000;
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
