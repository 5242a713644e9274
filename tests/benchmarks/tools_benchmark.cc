// What each switch of interop.h adds to a change of the code map, beside a change with all of them
// off.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <filesystem>
#include <random>

#include "codemap/layouts.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/profiler.h"

namespace vmp::bench {
namespace {

constexpr uint32_t kCodeSize = 256;

// A frame-pointer function with eight lines.
RegionId Add(const uint8_t* code) {
  static const UnwindTable rules =
      UnwindTableBuilder()
          .Add(layouts::FramePointerFunction(),
               {{}, CodeOffset{1}, CodeOffset{4}, CodeOffset{kCodeSize - 1}})
          .Build()
          .value();
  Region region{
      {Address::Of(code), kCodeSize}, {"function", "app.js", 500}, Tier::kBaseline, rules};
  for (uint32_t i = 0; i < 8; ++i)
    region.positions.push_back({CodeOffset{kCodeSize / 8 * i}, {500 + i}});
  return ProcessCodeMap().Add(std::move(region)).value();
}

// Each change is at a random place between the regions that stay.
void AddAndRemove(benchmark::State& state, Status (*start)(), void (*stop)()) {
  const auto count = static_cast<size_t>(state.range());
  const std::vector<uint8_t> code(2 * count * kCodeSize);
  std::vector<RegionId> staying;
  staying.reserve(count);
  for (size_t i = 0; i < count; ++i) staying.push_back(Add(&code[2 * i * kCodeSize]));
  start().OrAbort();
  std::minstd_rand random(1);
  for ([[maybe_unused]] auto turn : state)
    ProcessCodeMap().Remove(Add(&code[(2 * (random() % count) + 1) * kCodeSize])).OrAbort();
  stop();
  for (const RegionId id : staying) ProcessCodeMap().Remove(id).OrAbort();
}

void Sizes(benchmark::internal::Benchmark* benchmark) { benchmark->Arg(100)->Arg(10'000); }

BENCHMARK_CAPTURE(AddAndRemove, off, [] { return Status(); }, [] {})->Apply(Sizes);
BENCHMARK_CAPTURE(AddAndRemove, exceptions, StartExceptionUnwinding, StopExceptionUnwinding)
    ->Apply(Sizes);
BENCHMARK_CAPTURE(AddAndRemove, gdb, StartGdbJit, StopGdbJit)->Apply(Sizes);
BENCHMARK_CAPTURE(AddAndRemove, jitdump, StartJitdump, StopJitdump)->Apply(Sizes);

}  // namespace
}  // namespace vmp::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  unsetenv("JITDUMPDIR");
  benchmark::RunSpecifiedBenchmarks();
  std::error_code ignored;
  std::filesystem::remove("jit-" + std::to_string(getpid()) + ".dump", ignored);
}
