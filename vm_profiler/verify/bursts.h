// The verifier for `vmp verify`: it steps short bursts of a running program. The preload library
// calls these, from any thread.
#pragma once

#include <array>
#include <chrono>

#include "vm_profiler/profile.h"

namespace vmp::internal {

struct BurstOptions {
  uint32_t steps = 2000;
  // The mean CPU time for which a thread runs freely in between.
  std::chrono::microseconds gap{10'000};
  bool frame_pointers = false;  // Checks a plain frame-pointer walk instead.
};

enum class Verdict : uint8_t {
  kConfirmed,    // Exact, and a call or a return showed the caller to be right.
  kUnconfirmed,  // Exact for all that the burst showed, which did not include the caller.
  kGuessed,      // It would be one of those, but the walk had guessed.
  kIncomplete,
  kWrong,
  // These two count frames rather than steps, over all the exact steps.
  kConfirmedFrames,
  kUnconfirmedFrames,
};
inline constexpr std::array<std::string_view, 7> kVerdictNames = {
    "confirmed", "unconfirmed",      "guessed",           "incomplete",
    "wrong",     "confirmed frames", "unconfirmed frames"};

// Starting twice, or stopping twice, does nothing. `signal` is for the timer. The process's code
// map must be kept up to date by a running profile.
Status StartBursts(const BurstOptions& options, int signal);
void StopBursts();
Status AddThisThreadToBursts();

// Since the last call. Each sample's weight is a count, and its labels are "verdict", "code" for
// the tier that was running, and "offset". That is in its one frame, whose rule is at fault if any
// is.
Profile TakeBurstFindings();

}  // namespace vmp::internal
