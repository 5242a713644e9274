// Each format, for profiles of a program with 2,000 functions and stacks that are 20 to 64 deep.
// One sample in a hundred is in a stack that is new, by its last few frames.
#include <benchmark/benchmark.h>

#include <fstream>
#include <map>
#include <random>

#include "vm_profiler/export.h"
#include "vm_profiler/profile/profile_builder.h"

namespace vmp::bench {
namespace {

Profile MakeProfile(int64_t sample_count) {
  using namespace std::chrono_literals;
  std::mt19937 random(1);
  internal::ProfileBuilder builder;
  std::vector<FrameIndex> frames;
  for (uint32_t i = 0; i < 2000; ++i) {
    const SourceFunction function{"app::Function" + std::to_string(i), "app.js", 10 * i + 1};
    for (uint32_t line = 0; line < 4; ++line)
      frames.push_back(builder.AddFrames({{{function, {function.line + line}}}}, Tier::kOptimized,
                                         Provenance::kVm)[0]);
  }
  std::vector<StackIndex> stacks;
  std::vector<FrameIndex> path;
  for (int64_t i = 0; i < sample_count; ++i) {
    if (i % 100 == 0) {
      const size_t depth = std::clamp<size_t>(path.size() + random() % 9, 24, 68) - 4;
      path.resize(std::min(path.size(), depth - 1 - random() % 8));
      while (path.size() < depth) path.push_back(frames[random() % frames.size()]);
      stacks.push_back(builder.AddStack(StackIndex::kNone, path));
    }
    builder.AddThread(ThreadId{1 + i % 4}, 0, "worker")
        .samples.push_back({.time = i / 4 * 1ms,
                            .weight = 1'000'000,
                            .stack = stacks[random() % stacks.size()],
                            .cpu_time = 1ms});
  }
  builder.profile().interval = 1ms;
  builder.profile().duration = sample_count / 4 * 1ms;
  return std::move(builder.profile());
}

void Write(benchmark::State& state, Format format) {
  static const std::map<int64_t, Profile> kProfiles = {{100'000, MakeProfile(100'000)},
                                                       {1'000'000, MakeProfile(1'000'000)}};
  std::ofstream nowhere("/dev/null");
  for ([[maybe_unused]] auto turn : state)
    Export(kProfiles.at(state.range()), format, nowhere).OrAbort();
}

void AtTwoSizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(100'000)->Arg(1'000'000)->Unit(benchmark::kMillisecond);
}
BENCHMARK_CAPTURE(Write, folded, Format::kFolded)->Apply(AtTwoSizes);
BENCHMARK_CAPTURE(Write, html, Format::kHtml)->Apply(AtTwoSizes);
BENCHMARK_CAPTURE(Write, json, Format::kFirefox)->Apply(AtTwoSizes);
BENCHMARK_CAPTURE(Write, json_gz, Format::kFirefoxGzip)->Apply(AtTwoSizes);
BENCHMARK_CAPTURE(Write, pprof, Format::kPprof)->Apply(AtTwoSizes);
BENCHMARK_CAPTURE(Write, cpuprofile, Format::kCpuProfile)->Apply(AtTwoSizes);

}  // namespace
}  // namespace vmp::bench

BENCHMARK_MAIN();
