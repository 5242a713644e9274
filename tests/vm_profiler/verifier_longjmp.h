#pragma once

#include <csetjmp>
#include <functional>

#include "tests/support/workloads.h"
#include "vm_profiler/verifier.h"

namespace vmp::test {

// What longjmp becomes under _FORTIFY_SOURCE.
// NOLINTNEXTLINE(*-reserved-identifier, readability-identifier-naming)
extern "C" [[noreturn]] void __longjmp_chk(jmp_buf target, int value) noexcept;

inline constexpr int kLongjmpCount = 3;

// Verifies code that leaves a deep recursion by each of glibc's kinds of longjmp. Each CPU has its
// own test of the report, because the unwind data of those is not exact on all of them.
inline VerifyReport VerifyLongjmps() {
  static jmp_buf target;
  static const std::array<std::function<void()>, kLongjmpCount> kWays = {
      [] { longjmp(target, 1); }, [] { siglongjmp(target, 1); }, [] { __longjmp_chk(target, 1); }};
  static size_t jumps = 0;
  jumps = 0;
  const auto recurse_and_jump = [] {
    sigsetjmp(target, 1);
    if (jumps < kWays.size()) Recurse(20, kWays[jumps++]);
  };
  return Verify(recurse_and_jump).value();
}

}  // namespace vmp::test
