// Walks of real stacks that are 64 frames deeper than the benchmark's own. `ns_per_frame` is the
// time of a whole walk, over all of its frames.
#include <benchmark/benchmark.h>
#include <unwind.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "tests/benchmarks/links.h"
#include "tests/benchmarks/peers.h"
#include "vm_profiler/native_modules.h"
#include "vm_profiler/walk.h"

namespace vmp::bench {
namespace {

using std::chrono::steady_clock;

constexpr size_t kDepth = 64;
constexpr size_t kRoom = 128;

struct Program {
  static Program& Get() {
    static Program program;
    return program;
  }
  Program() {
    for (size_t i = 0; i < bytecode.size(); i += 16)
      map.Add({{Address::Of(&bytecode[i]), 16}, {"script"}, Tier::kInterpreted}).value();
  }

  CodeMap map;
  NativeModules modules{map};
  std::vector<Link> native = NativeLinks();
  std::vector<Link> generated = GeneratedLinks(map);
  std::vector<char> bytecode = std::vector<char>(size_t{16} * 1000);
  ThreadStacks& stacks = ThisThreadStacks();
};

// Each returns the number of frames.
using Unwinder = size_t (*)();

size_t Ours() {
  static std::array<Frame, kRoom> frames;
  static const Program& program = Program::Get();
  const internal::FramePoint here = internal::ThisFramePoint();
  Context context;
  context.registers.set_pc(here.pc);
  context.registers.Set(cpu::kStackPointer, here.sp);
  context.registers.Set(cpu::kFramePointer, here.fp);
  const WalkResult walk = Walk(CodeMap::Reader(program.map), context, program.stacks, frames);
  return walk.complete ? walk.frame_count : 0;
}

size_t Libunwind() {
  static auto* const backtrace = Peer<int(void**, int)>("libunwind.so.8", "unw_backtrace");
  static std::array<void*, kRoom> frames;
  return static_cast<size_t>(backtrace(frames.data(), kRoom));
}

size_t Libgcc() {
  size_t count = 0;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* counter) {
        benchmark::DoNotOptimize(_Unwind_GetIP(frame));
        ++*static_cast<size_t*>(counter);
        return _URC_NO_REASON;
      },
      &count);
  return count;
}

// What the end of a list does.
struct {
  Unwinder unwinder;
  int repeats;
  void* const* frame_record;
  size_t frame_count;
  steady_clock::duration time;
} leaf;

size_t FramePointers() {
  static std::array<void*, kDepth> frames;
  void* const* record = leaf.frame_record;
  for (void*& frame : frames) {
    frame = record[1];
    record = static_cast<void* const*>(record[0]);
  }
  benchmark::DoNotOptimize(frames);
  return frames.size();
}

void Unwind(const Link* /*rest*/) {
  leaf.frame_record = static_cast<void* const*>(__builtin_frame_address(0));
  const auto start = steady_clock::now();
  for (int i = 0; i < leaf.repeats; ++i) leaf.frame_count = leaf.unwinder();
  leaf.time = steady_clock::now() - start;
}

void Interpret(const Link* rest) {
  Program& program = Program::Get();
  const size_t function = Address::Of(rest->function).value() / 32 % 1000;
  const ScopedInterpretedFrame frame(program.stacks.own, &program.bytecode[16 * function]);
  RunList(rest);
}

using List = std::vector<Link>;
using Shape = List (*)(std::mt19937&);

void Append(List& list, std::span<const Link> from, size_t count, std::mt19937& random) {
  for (size_t i = 0; i < count; ++i) list.push_back(from[random() % from.size()]);
}

List Native(std::mt19937& random) {
  List list;
  Append(list, Program::Get().native, kDepth, random);
  return list;
}

// Four times: two interpreted frames with their interpreters, eight generated ones, and four of
// the runtime's 1,000 native ones.
List Mixed(std::mt19937& random) {
  List list;
  for (int i = 0; i < 4; ++i) {
    list.insert(list.end(), 2, {Interpret});
    Append(list, Program::Get().generated, 8, random);
    Append(list, std::span(Program::Get().native).first(1000), 4, random);
  }
  return list;
}

List Chain(std::mt19937& /*random*/) { return FramePointerLinks(); }

// One stack is walked over and over. Of many, each is built and then walked once.
void Stacks(benchmark::State& state, Unwinder unwinder, Shape shape, size_t count) {
  std::mt19937 random(1);
  std::vector<List> lists(count);
  for (List& list : lists) (list = shape(random)).push_back({Unwind});
  leaf = {.unwinder = unwinder, .repeats = count == 1 ? 100 : 1};
  for (int lap = 0; lap < 5; ++lap) {
    for (const List& list : lists) RunList(list.data());
  }

  std::chrono::duration<double, std::nano> time{};
  size_t frames = 0;
  for (size_t next = 0; state.KeepRunning(); next = (next + 1) % count) {
    RunList(lists[next].data());
    if (leaf.frame_count < kDepth) state.SkipWithError("a walk stopped short");
    time += leaf.time;
    frames += leaf.frame_count * static_cast<size_t>(leaf.repeats);
  }
  state.counters["ns_per_frame"] = time.count() / static_cast<double>(frames);
}
BENCHMARK_CAPTURE(Stacks, warm_native_ours, Ours, Native, 1);
BENCHMARK_CAPTURE(Stacks, warm_native_libunwind, Libunwind, Native, 1);
BENCHMARK_CAPTURE(Stacks, warm_native_libgcc, Libgcc, Native, 1);
BENCHMARK_CAPTURE(Stacks, warm_frame_pointers, FramePointers, Chain, 1);
BENCHMARK_CAPTURE(Stacks, warm_mixed_ours, Ours, Mixed, 1);
BENCHMARK_CAPTURE(Stacks, many_mixed_ours, Ours, Mixed, 10'000);
BENCHMARK_CAPTURE(Stacks, many_native_ours, Ours, Native, 10'000);
BENCHMARK_CAPTURE(Stacks, many_native_libunwind, Libunwind, Native, 10'000);

// Published and withdrawn, around something that could look at it.
template <typename Scoped, auto... kArguments>
void Publish(benchmark::State& state) {
  Stack& stack = ThisThreadStacks().own;
  for ([[maybe_unused]] auto turn : state) {
    const Scoped record(stack, kArguments...);
    benchmark::ClobberMemory();
  }
}
constexpr char kText[] = "text";  // NOLINT(modernize-avoid-c-arrays)
BENCHMARK(Publish<ScopedInterpretedFrame, kText>);
BENCHMARK(Publish<ScopedExitFrame>);
BENCHMARK(Publish<ScopedLabel, kText, kText>);

}  // namespace
}  // namespace vmp::bench

BENCHMARK_MAIN();
