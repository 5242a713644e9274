#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "vm_profiler/profile.h"
#include "vm_profiler/profiler.h"

namespace vmp::test {

// Profiles `work` on the calling thread, which it registers.
Profile ProfileOf(const ProfilerOptions& options, const std::function<void()>& work);

// Root first, as in folded output: ";main;fib [baseline];". With `lines`, ";main;fib:3;".
std::string StackText(const Profile& profile, StackIndex stack, bool lines = false);

struct Tally {
  int64_t samples = 0;
  int64_t complete = 0;
  double weight = 0;
};

// Of the samples whose StackText holds all of `parts`, in order.
Tally TallyOf(const Profile& profile, const std::vector<std::string>& parts = {},
              bool lines = false);

// Of the samples that came from a walk.
Tally TallyOfWalks(const Profile& profile);

}  // namespace vmp::test
