#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "codemap/region.h"
#include "vm_profiler/interrupter.h"
#include "vm_profiler/walk.h"

namespace vmp {
namespace internal {
class Image;
}  // namespace internal

enum class ModuleIndex : uint32_t { kNone = UINT32_MAX };
enum class FunctionIndex : uint32_t {};
enum class FrameIndex : uint32_t {};
enum class StackIndex : uint32_t { kNone = UINT32_MAX };
enum class LabelSetIndex : uint32_t { kEmpty = 0 };
enum class TypeIndex : uint32_t { kNone = UINT32_MAX };
enum class CodeIndex : uint32_t { kNone = UINT32_MAX };
// Unique within a process, across snapshots and profiles.
enum class AllocationId : uint64_t {};

enum class CounterUnit : uint8_t { kNumber, kBytes };

// What was recorded: plain data that owns its names, and that every output is made from. Times
// count from `start_time`. Later releases may add members and enumerators.
struct Profile {
  // A program or a library.
  struct Module {
    std::string path;
    std::vector<uint8_t> build_id;
    std::shared_ptr<const internal::Image> file;  // Kept until its code has been named.
    // Where its code was in the first process that had it. Empty if that is not known.
    AddressRange mapping;
    uint64_t file_offset = 0;  // Of the start of the mapping. It is found as the code is named.
    Address bias;              // What was added to the addresses in its file.
  };

  // A copy of the machine code that some samples were in. See ProfilerOptions::keep_code.
  struct Code {
    Address start;
    std::vector<uint8_t> bytes;

    auto operator<=>(const Code&) const = default;
  };

  struct Function {
    enum class Kind : uint8_t {
      kNative,
      kScript,  // One entry for all of its tiers.
      kStub,
      kNote,  // Not code. Its name is in brackets, such as "[gap]", "[too deep]" or "[kernel]".
      kUnnamedNative,  // All of a module's code, before NameNativeCode.
    };

    std::string name;
    std::string file;  // Its source, if that is known.
    uint32_t line = 0;
    Kind kind = Kind::kNative;
    ModuleIndex module = ModuleIndex::kNone;

    auto operator<=>(const Function&) const = default;
  };

  struct Frame {
    FunctionIndex function{};
    SourcePosition position;
    Tier tier = Tier::kNative;
    // Zero for a frame that was not inlined. A frame of depth n was inlined into its caller, and
    // its machine code belongs to the function n frames towards the root.
    uint32_t inline_depth = 0;
    FunctionIndex inlined_into{};  // That outermost function. Unused at depth 0.
    uint64_t address = 0;          // In the module's file. A caller's is in its call. 0 if unknown.
    // Of the rule by which the walk left it. kNone for an inlined frame, which needs no rule.
    Provenance provenance = Provenance::kNone;
    // Its instruction, if it was a sample's leaf and the code was kept.
    CodeIndex code = CodeIndex::kNone;
    CodeOffset code_offset{};

    auto operator<=>(const Frame&) const = default;
  };

  // A stack is its leaf frame on top of its caller's stack, which has a lower index. One that did
  // not reach its root begins with a note that says why.
  struct Stack {
    StackIndex caller = StackIndex::kNone;
    FrameIndex frame{};
  };

  using LabelSet = std::map<std::string, std::string, std::less<>>;

  enum class Metric : uint8_t {
    kTime,            // Nanoseconds on the profile's clock.
    kAllocatedBytes,  // Estimated, as are these:
    kLiveBytes,       // Not freed by the end of the profile.
  };

  struct Sample {
    enum class Quality : uint8_t {
      kComplete,
      kIncomplete,  // It has a gap or a guess, or did not reach the root.
      kNoStack,     // Time that no walk stands for. Its stack is a single note.
    };

    std::chrono::nanoseconds time{};
    int64_t weight = 0;  // Nanoseconds.
    StackIndex stack = StackIndex::kNone;
    Quality quality = Quality::kComplete;
    WalkEnd end = WalkEnd::kRoot;
    LabelSetIndex labels = LabelSetIndex::kEmpty;
    std::chrono::nanoseconds cpu_time{};  // How much of the weight the thread spent running.
    int64_t count = 1;                    // How many samples it stands for. See `is_aggregated`.
  };

  struct Marker {
    std::string name;
    std::string detail;
    std::chrono::nanoseconds start{};
    std::optional<std::chrono::nanoseconds> end;  // None for an instant.
    StackIndex stack = StackIndex::kNone;
    LabelSetIndex labels = LabelSetIndex::kEmpty;
  };

  enum class Heap : uint8_t { kNative, kManaged };

  // A block that was sampled.
  struct Allocation {
    // The bytes that this sample stands for. Summed over samples, they estimate the true total.
    int64_t estimated_bytes() const { return std::llround(static_cast<double>(size) * count); }

    AllocationId id{};
    std::chrono::nanoseconds time{};
    std::optional<std::chrono::nanoseconds> freed_at;
    uint64_t size = 0;
    double count = 1;  // The inverse of its chance of being sampled.
    StackIndex stack = StackIndex::kNone;
    LabelSetIndex labels = LabelSetIndex::kEmpty;
    TypeIndex type = TypeIndex::kNone;  // Native blocks have none.
    Heap heap = Heap::kNative;
    bool complete = true;  // Whether its stack is.
    // Allocated before the profile began. It counts as live, but not as allocated.
    bool carried_over = false;
  };

  struct Free {
    AllocationId id{};
    std::chrono::nanoseconds time{};
  };

  // Each interrupt gave a sample with a stack, or is counted as lost. At the edge of a snapshot, an
  // interrupt may be counted in the window before its sample.
  struct Counts {
    uint64_t interrupts = 0;
    uint64_t lost_to_full_buffer = 0;  // Or to a lack of memory.
    uint64_t lost_to_overload = 0;     // Skipped, because walks were taking over half of the time.

    Counts& operator+=(const Counts& more) {
      interrupts += more.interrupts;
      lost_to_full_buffer += more.lost_to_full_buffer;
      lost_to_overload += more.lost_to_overload;
      return *this;
    }
  };

  struct Thread {
    ThreadId id{};
    std::string name;
    std::vector<Sample> samples;  // In order of time.
    Counts counts;
    std::string failure;                  // Why it could not be sampled, if so.
    std::vector<Marker> markers;          // In the order that they ended.
    uint64_t serial = 0;                  // Tells apart threads that the system gave the same id.
    std::vector<Allocation> allocations;  // In order of time. Any thread may have freed them.
    // Only in a profile of several processes: the one that it belongs to, and that one's program.
    int64_t process_id = 0;
    std::string program;
  };

  struct Counter {
    struct Point {
      std::chrono::nanoseconds time{};
      int64_t value = 0;
    };

    CounterUnit unit = CounterUnit::kNumber;
    std::vector<Point> points;  // In order of time. The level holds until the next.
    int64_t process_id = 0;     // Only in a profile of several processes.
  };

  const Module& operator[](ModuleIndex index) const { return modules[Raw(index)]; }
  const Function& operator[](FunctionIndex index) const { return functions[Raw(index)]; }
  const Frame& operator[](FrameIndex index) const { return frames[Raw(index)]; }
  const Stack& operator[](StackIndex index) const { return stacks[Raw(index)]; }
  const LabelSet& operator[](LabelSetIndex index) const { return label_sets[Raw(index)]; }
  const std::string& operator[](TypeIndex index) const { return types[Raw(index)]; }
  const Code& operator[](CodeIndex index) const { return code[Raw(index)]; }
  // Root first.
  std::vector<FrameIndex> FramesOf(StackIndex stack) const;

  std::string program;
  int64_t process_id = 0;
  Clock clock = Clock::kCpu;
  std::chrono::nanoseconds interval{};
  std::chrono::system_clock::time_point start_time;
  std::chrono::nanoseconds duration{};
  std::vector<Module> modules;
  std::vector<Function> functions;
  std::vector<Frame> frames;
  std::vector<Stack> stacks;
  std::vector<LabelSet> label_sets = {{}};
  std::vector<Thread> threads;
  std::map<std::string, Counter, std::less<>> counters;
  std::map<std::string, std::shared_ptr<const std::string>> script_sources;  // By file.

  // What the summary and folded output show, and what other viewers open with. Set it as you like.
  Metric metric = Metric::kTime;
  uint64_t allocation_interval = 0;  // The latest. Zero if allocations were not sampled.
  uint64_t lost_allocations = 0;     // Samples that there was no memory for.
  std::vector<std::string> types;
  std::vector<Free> earlier_frees;  // Of blocks that are in an earlier snapshot, and not this one.
  // A sentence for each thing that could not be recorded or named. The summary shows them.
  std::set<std::string> warnings;

  bool keeps_code = false;
  std::vector<Code> code;
  bool merges_tiers = false;  // See View::merge_tiers.
  // It was read from a file that has only each stack's total. So its samples have no times, and it
  // does not say how far to trust them.
  bool is_aggregated = false;
  // Empty unless that file's weights are not time. Each `interval` is then one of these.
  std::string counted_unit;
};

// The samples, allocations and markers that were taken under one value of a label, and all
// counters. It holds nothing of the rest, not even names.
Profile CutToLabel(const Profile& profile, std::string_view key, std::string_view value);

// Finds the names, lines and inlined frames of native code that was left unnamed. See
// ProfilerOptions::name_native_code.
Profile NameNativeCode(const Profile& profile);

}  // namespace vmp
