// Optimized code with no frame pointers, for tests to profile. Times are the thread's CPU time.
#pragma once

#include <chrono>
#include <functional>

namespace vmp::test {

std::chrono::nanoseconds ThreadCpuTime();

// How many turns of an empty loop take far longer than a reading of that clock.
extern const int kTurnsBetweenReadings;

// Returns the time that it really took.
[[gnu::always_inline]] inline int64_t RepeatFor(int64_t milliseconds, const auto& work) {
  const std::chrono::nanoseconds start = ThreadCpuTime();
  std::chrono::nanoseconds elapsed{};
  for (; elapsed < std::chrono::milliseconds(milliseconds); elapsed = ThreadCpuTime() - start)
    work();
  return elapsed.count();
}

// Each returns the time that it really took.
extern "C" {
int64_t SpinA(int64_t milliseconds);
int64_t SpinB(int64_t milliseconds);
int64_t MakeSystemCalls(int64_t milliseconds);
int64_t ReadClockInVdso(int64_t milliseconds);
}

// Calls `leaf` beneath `depth` frames of this function.
void Recurse(int depth, const std::function<void()>& leaf);

// Runs `body` in a child process, which is killed if it hangs. Returns the status from waitpid.
int RunInChild(const std::function<int()>& body);

}  // namespace vmp::test
