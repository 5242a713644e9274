#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <vector>

#include "tests/support/command.h"

namespace vmp::test {

// Commands run in an empty directory, with the package's bin and the test's own programs on PATH.
// $tree is the checkout, and $examples the example scripts. The package lies under a name that
// LD_PRELOAD cannot hold.
class InstalledTree : public testing::Test {
 protected:
  static const std::string& Prefix();
  CommandResult Run(const std::string& commands) const;
  // The count of the folded stacks that hold `part`.
  int64_t Count(const std::string& part, const std::string& file = "p.folded") const;
  // The same for all lines but those of time with no stack, which are a lone note. A busy machine,
  // or a hypervisor that takes the CPU away, can make any amount of that.
  int64_t CountWithStacks() const { return Count(";"); }
  // These two match a count of samples: within a fifth of `expected`, or over `least`. They allow
  // one sample for each millisecond that the machine stood still while this test's commands ran,
  // up to half of the figure.
  testing::Matcher<int64_t> IsAbout(int64_t expected) const;
  testing::Matcher<int64_t> IsOver(int64_t least) const;
  // From the last "X of Y" that follows `words` in a summary or a report: X / Y. Y must be at least
  // `least`.
  static double ShareAfter(const std::string& words, const std::string& text, int64_t least);
  std::vector<std::string> Files() const;

  const std::filesystem::path directory = NewDirectory();
  mutable std::chrono::milliseconds stalled{};
};

}  // namespace vmp::test
