#pragma once

#include <chrono>
#include <list>
#include <thread>

namespace vmp::test {

// Measures for how long the machine stands still. A hypervisor may freeze a CPU for 100 ms, and
// charge part of that to the thread that was on it. No sample can be taken meanwhile.
//
// A thread on each CPU takes short naps, and adds up those that last far too long. So the measure
// depends neither on the profiler nor on the program.
class StallWatch {
 public:
  StallWatch();

  // Ends the watch. Returns the total for the CPU that stood still longest, which is usually zero.
  std::chrono::nanoseconds Stop();

 private:
  struct Watcher {
    std::chrono::nanoseconds stalled{};  // Only `thread` touches it, until that is joined.
    std::jthread thread;
  };

  std::list<Watcher> watchers_;
};

}  // namespace vmp::test
