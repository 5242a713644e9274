#include "vm_profiler/sources/interrupt_options.h"

namespace vmp {

Status internal::CheckInterruptOptions(const InterruptOptions& options) {
  if (options.hz < kMinHz || options.hz > kMaxHz) {
    return InvalidArgument("the rate must be from " + std::to_string(kMinHz) + " to " +
                           std::to_string(kMaxHz) + " Hz, not " + std::to_string(options.hz));
  }
  if (options.clock == Clock::kNone) return InvalidArgument("an interrupter needs a clock");
  if (options.clock > Clock::kWall) return InvalidArgument("the clock is unknown");
  return {};
}

std::string_view ToString(Clock clock) {
  switch (clock) {
    case Clock::kCpu:
      return "CPU clock";
    case Clock::kCpuTimer:
      return "CPU timer";
    case Clock::kTaskClock:
      return "task clock";
    case Clock::kWall:
      return "wall clock";
    case Clock::kNone:
      return "no clock";
  }
  return "unknown clock";
}

}  // namespace vmp
