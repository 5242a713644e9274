#include "tests/support/stall_watch.h"

#include <sched.h>

#include <algorithm>
#include <iostream>

namespace vmp::test {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

void Watch(const std::stop_token& stop, size_t cpu, std::chrono::nanoseconds* stalled) {
  constexpr auto kNap = 10ms;
  constexpr auto kShortestStall = 50ms;  // A busy scheduler's delays are much shorter.
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  sched_setaffinity(0, sizeof only, &only);
  for (auto last = steady_clock::now(); !stop.stop_requested();) {
    std::this_thread::sleep_for(kNap);
    const auto now = steady_clock::now();
    if (now - last > kShortestStall) *stalled += now - last;
    last = now;
  }
}

}  // namespace

StallWatch::StallWatch() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    Watcher& watcher = watchers_.emplace_back();
    watcher.thread = std::jthread(Watch, cpu, &watcher.stalled);
  }
}

std::chrono::nanoseconds StallWatch::Stop() {
  for (Watcher& watcher : watchers_) watcher.thread.request_stop();
  std::chrono::nanoseconds longest{};
  for (Watcher& watcher : watchers_) {
    watcher.thread.join();
    longest = std::max(longest, watcher.stalled);
  }
  if (longest > 0ns) std::cout << "The machine stood still for " << longest / 1ms << " ms.\n";
  return longest;
}

}  // namespace vmp::test
