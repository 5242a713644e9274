// One malloc and one free, of 16 to 512 bytes, among 256 live blocks. malloc.sh runs it with each
// allocator.
#include <benchmark/benchmark.h>

#include <array>
#include <cstdlib>
#include <random>

#ifdef WITH_HOOKS
#include "vm_profiler/allocations.h"
#include "vm_profiler/profiler.h"
#endif

namespace {

void Pair(benchmark::State& state) {
  std::mt19937 random(1);
  std::array<size_t, 256> sizes{};
  for (size_t& size : sizes) size = 16 + random() % 497;
  std::array<void*, sizes.size()> blocks{};
  size_t next = 0;
  for ([[maybe_unused]] auto turn : state) {
    next = (next + 1) % blocks.size();
    std::free(blocks[next]);
    benchmark::DoNotOptimize(blocks[next] = std::malloc(sizes[next]));
  }
  for (void* block : blocks) std::free(block);
}
BENCHMARK(Pair)->MeasureProcessCPUTime();

#ifdef WITH_HOOKS
// The process's time includes the collector's.
void Sampled(benchmark::State& state) {
  vmp::StartProfiling({.clock = vmp::Clock::kNone, .name_native_code = false}).OrAbort();
  vmp::StartAllocationSampling().OrAbort();
  Pair(state);
  vmp::StopProfiling().value();
}
BENCHMARK(Sampled)->MeasureProcessCPUTime();
#endif

}  // namespace

BENCHMARK_MAIN();
