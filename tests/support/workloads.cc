#include "tests/support/workloads.h"

#include <ctime>

namespace vmp::test {
namespace {

// The count differs by caller, so that the compiler does not merge them.
[[gnu::always_inline]] inline void Spin(int count) {
  for (int i = 0; i < count; ++i) asm volatile("");
}

}  // namespace

std::chrono::nanoseconds ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

int64_t SpinA(int64_t milliseconds) {
  return RepeatFor(milliseconds, [] { Spin(kTurnsBetweenReadings); });
}

int64_t SpinB(int64_t milliseconds) {
  return RepeatFor(milliseconds, [] { Spin(kTurnsBetweenReadings + 1); });
}

int64_t ReadClockInVdso(int64_t milliseconds) {
  return RepeatFor(milliseconds, [] {
    timespec time{};
    for (int i = 0; i < 10'000; ++i) clock_gettime(CLOCK_MONOTONIC, &time);
  });
}

[[gnu::noinline]] void Recurse(int depth, const std::function<void()>& leaf) {
  depth > 1 ? Recurse(depth - 1, leaf) : leaf();
  asm volatile("");  // Not a tail call.
}

}  // namespace vmp::test
