#include "vm_profiler/session/process_cpu_account.h"

#include <utility>

namespace vmp::internal {

void ProcessCpuAccount::Resume() {
  const std::lock_guard lock(mutex_);
  if (!counted_until_) counted_until_ = ThisProcessCpuTime();
}

void ProcessCpuAccount::Pause() {
  const std::lock_guard lock(mutex_);
  if (counted_until_) used_ += ThisProcessCpuTime() - *counted_until_;
  counted_until_.reset();
}

nanoseconds ProcessCpuAccount::TakeTimeUsed() {
  const std::lock_guard lock(mutex_);
  if (counted_until_) {
    const nanoseconds now = ThisProcessCpuTime();
    used_ += now - std::exchange(*counted_until_, now);
  }
  return std::exchange(used_, {});
}

void ProcessCpuAccount::WarnOfMissingTime(Profile& window) {
  // Less than both of these is to be expected, from the collector and from the ends of periods.
  constexpr int64_t kLeastPercent = 10;
  const nanoseconds least_time = std::chrono::milliseconds(50) + 2 * window.interval;

  const nanoseconds used = TakeTimeUsed();
  nanoseconds missing = used;
  for (const Profile::Thread& thread : window.threads) {
    for (const Profile::Sample& sample : thread.samples) missing -= sample.cpu_time;
  }
  if (missing < least_time || missing * 100 / used < kLeastPercent) return;
  window.warnings.insert(
      std::to_string(missing * 100 / used) +
      "% of the process's CPU time is in no sample. It went to threads that ended before they were "
      "found, that block the signal or are switched off, or to the profiler's own thread");
}

}  // namespace vmp::internal
