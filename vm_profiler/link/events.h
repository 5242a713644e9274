// What a process tells `vmp record` through its agent. An event is an EventHeader, some parts that
// each begin with their size, and for some kinds a stack. The bytes are never stored.
#pragma once

#include <span>
#include <string_view>

#include "vm_profiler/os/threads.h"
#include "vm_profiler/profile.h"

namespace vmp::internal {

// The comments list each kind's parts.
enum class EventKind : uint8_t {
  // From the agent.
  kProgramStarted,      // The program's name.
  kForked,              // The parent's ProcessId.
  kExecBegins,          //
  kProblem,             // Its text.
  kThreadAdopted,       // A SignalRole.
  kThreadFailed,        // Why it cannot be sampled.
  kThreadSettled,       // The nanoseconds that no sample stands for, and the system's name for it.
  kSignalWithdrawn,     // Why.
  kSample,              // A SampleEvent and a stack.
  kFramesRegistered,    // The Address and the bytes of each part of a RegisteredExtent, and a key.
  kFramesDeregistered,  // The key, which is an Address.
  kCodeListed,          // Its AddressRange, its name, its file, and its LineRuns.
  kListingSwitchedOn,   // The runtime's name.
  kChainAdopted,        // It reads a frame chain with each stack from now on.
  kInferenceJob,        // An InferenceJob, for the region that the thread adds next.
  // From the agent or the library.
  kAllocation,  // A BlockEvent, the type's name and a stack.
  kFree,        // A BlockEvent.
  // From the library.
  kLibraryLinked,      //
  kThreadHasRecords,   //
  kThreadNamed,        // The name.
  kThreadSwitchedOn,   // Its ThreadId. It need not be the sender.
  kThreadSwitchedOff,  // Likewise.
  kMarker,             // A MarkerEvent, the name, the detail and a stack, which may be empty.
  kCounter,            // A CounterEvent and the name.
  kScriptSource,       // The file and the text.
  kRegionAdded,        // A RegionEvent, and the memory that its record leads to, as segments.
  kRegionMoved,        // A RegionEvent.
  kRegionRemoved,      // A RegionEvent.
  // From the agent of `vmp verify`.
  kFindings,  // An encoded profile.
};

struct EventHeader {
  nanoseconds time{};  // Monotonic.
  ProcessId process{};
  ThreadId thread{};
  // How many events other than samples the process has failed to send so far.
  uint32_t dropped = 0;
  uint8_t part_count = 0;
  EventKind kind{};
};

using EventPart = std::string_view;
using EventPartSize = uint64_t;

template <typename Value>
  requires std::is_trivially_copyable_v<Value>
EventPart PartOf(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// A stack is this, then the packed labels, then the `bytes` of a StackCopy, and its `records` up to
// the end of the event.
struct StackHeader {
  Registers registers;
  Address caller;  // If this is not zero, frames newer than its own are the profiler's.
  size_t labels_size = 0;
  AddressRange copied;
};

// An agent describes a place in a frame chain again once this has passed, if it still meets it.
inline constexpr nanoseconds kLifeOfDescription = std::chrono::seconds(30);

// What a thread's timer is for.
enum class SignalRole : uint8_t {
  kStandby,     // It is not running, but the thread will take a sample whenever `vmp` signals it.
  kKernelTime,  // It finds the callers of the kernel. Perf events see to the rest of the time.
  kEverything,
};

struct SampleEvent {
  enum class Kind : uint8_t {
    kUser,
    kKernel,
    // The kernel's tick fell in the kernel, so `weight` is only an estimate of the time there.
    kKernelTick,
  };

  nanoseconds weight{};
  nanoseconds cpu_time{};
  // The samples since the last that could not be sent.
  nanoseconds lost_weight{};
  Profile::Counts lost;
  Kind kind = Kind::kUser;
};

struct BlockEvent {
  AllocationId id{};
  uint64_t size = 0;
  double count = 0;
  int64_t estimated_bytes = 0;
  Profile::Heap heap = Profile::Heap::kNative;
};

struct MarkerEvent {
  nanoseconds start{};  // Monotonic. It is zero for an instant.
};

struct CounterEvent {
  int64_t value = 0;
  CounterUnit unit = CounterUnit::kNumber;
};

// As in the JIT Profiling API: the code from the end of the last run up to `end` is of this line.
struct LineRun {
  CodeOffset end{};
  uint32_t line = 0;
};

struct RegionEvent {
  Address code_map;  // A process may have several copies of the library, each with its own ids.
  RegionId id{};
  Address start;
  Address record;
};

}  // namespace vmp::internal
