#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "codemap/region.h"
#include "vm_profiler/interrupter.h"
#include "vm_profiler/walk.h"

namespace vmp {

enum class FunctionIndex : uint32_t {};
enum class FrameIndex : uint32_t {};
enum class StackIndex : uint32_t { kNone = UINT32_MAX };

// What was recorded: plain data that owns its names, and that every output is made from. Later
// releases may add members and enumerators.
struct Profile {
  struct Function {
    enum class Kind : uint8_t {
      kNative,
      kScript,  // One entry for all of its tiers.
      kStub,
      kNote,  // Not code. Its name is in brackets, such as "[gap]", "[too deep]" or "[kernel]".
    };

    std::string name;
    std::string file;  // For native code, the program or library.
    uint32_t line = 0;
    Kind kind = Kind::kNative;

    auto operator<=>(const Function&) const = default;
  };

  struct Frame {
    FunctionIndex function{};
    SourcePosition position;
    Tier tier = Tier::kNative;
    bool inlined = false;  // Into the frame before it.
  };

  // A stack is its leaf frame on top of its caller's stack, which has a lower index. One that did
  // not reach its root begins with a note that says why.
  struct Stack {
    StackIndex caller = StackIndex::kNone;
    FrameIndex frame{};
  };

  enum class Metric : uint8_t {
    kTime,  // Nanoseconds on the profile's clock.
  };

  struct Sample {
    enum class Quality : uint8_t {
      kComplete,
      kIncomplete,  // It has a gap or a guess, or did not reach the root.
      kNoStack,     // Time that no walk stands for. Its stack is a single note.
    };

    std::chrono::nanoseconds time{};  // Since the start of the profile.
    int64_t weight = 0;
    StackIndex stack = StackIndex::kNone;
    Metric metric = Metric::kTime;
    Quality quality = Quality::kComplete;
    WalkEnd end = WalkEnd::kRoot;
  };

  // Each interrupt gave a sample with a stack, or is counted as lost.
  struct Counts {
    uint64_t interrupts = 0;
    uint64_t lost_to_full_buffer = 0;
    uint64_t lost_to_overload = 0;  // Skipped, because walks were taking over half of the time.
  };

  struct Thread {
    ThreadId id{};
    std::string name;
    std::vector<Sample> samples;  // In order of time.
    Counts counts;
    std::string failure;  // Why it could not be sampled, if so.
  };

  const Function& operator[](FunctionIndex index) const { return functions[Raw(index)]; }
  const Frame& operator[](FrameIndex index) const { return frames[Raw(index)]; }
  const Stack& operator[](StackIndex index) const { return stacks[Raw(index)]; }
  // Root first.
  std::vector<FrameIndex> FramesOf(StackIndex stack) const;

  Clock clock = Clock::kCpu;
  std::chrono::nanoseconds interval{};
  std::chrono::system_clock::time_point start_time;
  std::chrono::nanoseconds duration{};
  std::vector<Function> functions;
  std::vector<Frame> frames;
  std::vector<Stack> stacks;
  std::vector<Thread> threads;
};

}  // namespace vmp
