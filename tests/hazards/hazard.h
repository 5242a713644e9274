#pragma once

#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include "tests/support/profile_queries.h"
#include "tests/support/results.h"
#include "tests/support/workloads.h"

// A test whose body runs in a child process with a watchdog, so that a crash or a hang fails only
// it. The child has no privileges, even if root runs the test.
#define HAZARD(suite, name)                    \
  void suite##name();                          \
  TEST(suite, name) {                          \
    EXPECT_EQ(::vmp::test::RunInChild([] {     \
                ::vmp::test::DropPrivileges(); \
                suite##name();                 \
                std::fflush(stdout);           \
                return HasFailure() ? 1 : 0;   \
              }),                              \
              0);                              \
  }                                            \
  void suite##name()

namespace vmp::test {

inline void DropPrivileges() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  const std::array<__user_cap_data_struct, 2> none{};
  ASSERT_EQ(syscall(SYS_capset, &header, none.data()), 0);
}

// Repeats `work` for so much of the calling thread's CPU time.
void RepeatFor(std::chrono::milliseconds time, const auto& work) {
  for (const auto end = ThreadCpuTime() + time; ThreadCpuTime() < end;) work();
}

}  // namespace vmp::test
