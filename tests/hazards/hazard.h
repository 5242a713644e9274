#pragma once

#include <gmock/gmock.h>

#include "tests/support/profile_queries.h"
#include "tests/support/results.h"
#include "tests/support/workloads.h"

// A test whose body runs in a child process with a watchdog, so that a crash or a hang fails only
// it.
#define HAZARD(suite, name)                  \
  void suite##name();                        \
  TEST(suite, name) {                        \
    EXPECT_EQ(::vmp::test::RunInChild([] {   \
                suite##name();               \
                std::fflush(stdout);         \
                return HasFailure() ? 1 : 0; \
              }),                            \
              0);                            \
  }                                          \
  void suite##name()

namespace vmp::test {

// Repeats `work` for so much of the calling thread's CPU time.
void RepeatFor(std::chrono::milliseconds time, const auto& work) {
  for (const auto end = ThreadCpuTime() + time; ThreadCpuTime() < end;) work();
}

}  // namespace vmp::test
