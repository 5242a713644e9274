#include "vm_profiler/sources/suspend/rounds.h"

#include <array>

#include "vm_profiler/os/mapping.h"

namespace vmp::internal {

Result<PreciseTimer> PreciseTimer::Create() {
  constexpr DWORD kHighResolution = 2;
  Handle timer(CreateWaitableTimerExW(nullptr, nullptr, kHighResolution, TIMER_ALL_ACCESS));
  if (!timer)
    return SystemError("cannot create a precise timer, which needs Windows 10 version 1803");
  return PreciseTimer(std::move(timer));
}

void PreciseTimer::SleepUntil(nanoseconds time, HANDLE wake) const {
  constexpr nanoseconds kUnit{100};
  const int64_t units = (time - MonotonicTime()) / kUnit;
  if (units <= 0) return;
  const LARGE_INTEGER due{.QuadPart = -units};  // A negative time counts from now.
  SetWaitableTimer(timer_.get(), &due, 0, nullptr, nullptr, FALSE);
  const std::array either = {timer_.get(), wake};
  WaitForMultipleObjects(wake != nullptr ? 2 : 1, either.data(), FALSE, INFINITE);
}

}  // namespace vmp::internal
