// Follows one thread's chain of frames. Everything here is async-signal-safe if its arguments are.
#pragma once

#include "vm_profiler/chain/chain_memory.h"
#include "vm_profiler/chain/place.h"
#include "vm_profiler/chain/program.h"
#include "vm_profiler/context.h"

namespace vmp::internal {

inline constexpr size_t kMostChainedFrames = 4096;

struct ChainedFrame {
  RegionId place = RegionId::kNone;  // kNone for a frame that is not to show.
  Address position;
  Address stack_address;  // Zero if it has its caller's.
};

enum class ChainEnd : uint8_t {
  kWhole,
  kBroken,
  kTooLong,    // It has more than kMostChainedFrames.
  kCopyEnded,  // The rest of it did not fit in a copy.
};

// Takes the frames of one chain after another, newest first.
class ChainSink {
 public:
  virtual void Add(const ChainedFrame& frame) = 0;
  virtual void EndChain(ChainEnd end) = 0;

 protected:
  ~ChainSink() = default;
};

// A thread that is not running, or is in a signal handler.
struct StoppedThread {
  const Registers& registers;
  Address thread_pointer;
  ChainMemory& memory;
};

// A place is in `places` before its frame reaches `sink`.
void ReadChain(const ChainProgram& program, const StoppedThread& thread, PlaceStore& places,
               ChainSink& sink);

}  // namespace vmp::internal
