// Usage: soak SECONDS
// Samples at 10 kHz while threads, code, libraries, fibers and children come and go.
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <thread>

#include "codemap/infer/infer.h"
#include "tests/support/workloads.h"
#include "vm_profiler/allocations.h"
#include "vm_profiler/profiler.h"

namespace vmp::test {
namespace {

void Spin() { SpinA(1); }

void RunNewCode() {
  static std::atomic<uint64_t> count;
  constexpr auto kCallsItsArgument = std::to_array<uint8_t>({0x53, 0xff, 0xd7, 0x5b, 0xc3});
  void* page = mmap(nullptr, 1, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::ranges::copy(kCallsItsArgument, static_cast<uint8_t*>(page));
  const Address start = Address::Of(page);
  const RegionId id = ProcessCodeMap()
                          .Add({{start, kCallsItsArgument.size()},
                                {"function " + std::to_string(++count)},
                                Tier::kBaseline,
                                InferRules(kCallsItsArgument, start)->rules})
                          .value();
  start.As<void(void (*)())>()(Spin);
  ProcessCodeMap().Remove(id).OrAbort();
  munmap(page, 1);
}

void RunFiber() {
  std::vector<char> memory(size_t{64} << 10);
  Stack stack{.bounds = {Address::Of(memory.data()), memory.size()}};
  ucontext_t resumer{};
  ucontext_t fiber{};
  getcontext(&fiber);
  fiber.uc_stack = {.ss_sp = memory.data(), .ss_size = memory.size()};
  fiber.uc_link = &resumer;
  makecontext(&fiber, RunNewCode, 0);
  const ScopedResume resume(ThisThreadStacks(), stack);
  swapcontext(&resumer, &fiber);
}

void RunLibrary(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  if (library == nullptr) std::abort();
  reinterpret_cast<int64_t (*)(int64_t)>(dlsym(library, "PluginMain"))(100'000);
  dlclose(library);
}

void RunShortThread(const char* library) {
  RegisterThisThread().OrAbort();
  const ScopedLabel label(ThisThreadStacks().current(), "library", library);
  const ScopedMarker marker("thread");
  for (int i = 0; i < 10; ++i) {
    Recurse(20, RunNewCode);
    RunFiber();
  }
  RunLibrary(library);
  if (RunInChild([] { return ProcessCodeMap().Add({{Address(0x1000), 1}}).ok() ? 0 : 1; }) != 0)
    std::abort();
}

int64_t ResidentKibibytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE) / 1024;
}

struct Totals {
  void Add(const Profile& window) {
    for (const Profile::Thread& thread : window.threads) {
      counts += thread.counts;
      for (const Profile::Sample& sample : thread.samples)
        kept += sample.quality != Profile::Sample::Quality::kNoStack ? 1 : 0;
    }
  }

  uint64_t kept = 0;
  Profile::Counts counts;
};

bool Soak(int seconds) {
  StartProfiling({.hz = 10'000}).OrAbort();
  StartAllocationSampling({.interval = 64 << 10}).OrAbort();
  Totals totals;
  // The peaks of the first tenth of the run, and of the rest.
  std::array<int64_t, 2> most_resident{};
  {
    const auto keep_starting = [](const std::stop_token& stop, const char* library) {
      while (!stop.stop_requested()) std::thread(RunShortThread, library).join();
    };
    const std::array threads = {
        std::jthread(keep_starting, "tests/support/plugin_gcc_bfd.so"),
        std::jthread(keep_starting, "tests/support/plugin_gcc_bfd_other.so"),
        std::jthread(keep_starting, "tests/support/plugin_clang_lld.so")};
    const auto start = std::chrono::steady_clock::now();
    for (int second = 1; second <= seconds; ++second) {
      alarm(120);  // The watchdog.
      std::this_thread::sleep_until(start + std::chrono::seconds(second));
      totals.Add(TakeSnapshot().value());
      int64_t& most = most_resident[second <= seconds / 10 ? 0 : 1];
      most = std::max(most, ResidentKibibytes());
      if (second % 60 == 0)
        std::cerr << second << " s: " << totals.kept << " samples, " << ResidentKibibytes()
                  << " KiB\n";
    }
  }
  totals.Add(StopProfiling().value());

  const uint64_t lost = totals.counts.lost_to_full_buffer + totals.counts.lost_to_overload;
  std::cout << totals.kept << " kept and " << lost << " lost, of " << totals.counts.interrupts
            << " interrupts\npeak memory: " << most_resident[0] << " KiB in the first tenth, and "
            << most_resident[1] << " KiB after\n";
  return totals.kept > 0 && totals.kept + lost == totals.counts.interrupts &&
         most_resident[1] <= most_resident[0] * 11 / 10;
}

}  // namespace
}  // namespace vmp::test

int main(int argc, char** argv) {
  const int seconds = argc == 2 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 0;
  if (seconds < 10) {
    std::cerr << "soak takes a number of seconds, at least 10\n";
    return 2;
  }
  const bool passed = vmp::test::Soak(seconds);
  std::cout << (passed ? "passed\n" : "FAILED\n");
  return passed ? 0 : 1;
}
