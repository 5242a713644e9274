#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "codemap/code_map.h"
#include "vm_profiler/context.h"
#include "vm_profiler/stacks.h"

namespace vmp {

inline constexpr size_t kDefaultMaxDepth = 1024;

namespace internal {
// The low bits of an address on a stack. They are enough to tell which frame the address lies in.
enum class StackMark : uint32_t {};
}  // namespace internal

struct Frame {
  enum class Kind : uint8_t {
    kInterrupted,  // `address` is the instruction about to run.
    kCaller,       // `address` is a return address, and `location` the byte before it, in the call.
    // `address` is in bytecode, or is a FrameChain's position. The machine frame that runs it comes
    // later.
    kInterpreted,
  };
  // How the walk got here from the frame before.
  enum class Link : uint8_t {
    kExact,
    kGuessed,  // By the frame pointer, out of code with no rule. Frames may be missing or wrong.
    kGap,      // From a record that the VM published. Frames are missing in between.
  };

  CodeLocation location;  // RegionId::kNone for an address that is in no region.
  Address address;
  Kind kind = Kind::kInterrupted;
  Link link = Link::kExact;
  bool replaced = false;  // Deoptimized: an interpreted frame above carries on its activation.
  Provenance provenance = Provenance::kNone;  // Of the rule by which the walk left this frame.
  internal::StackMark stack_mark{};           // Of a machine frame's stack pointer.
};

enum class WalkEnd : uint8_t {
  kRoot,
  kTooDeep,       // There were more frames than fit. The newest are kept.
  kUnknownCode,   // No rule for an address.
  kBadRule,       // A rule led outside the stack, or needed a register that was lost.
  kUnknownStack,  // The stack pointer is on no declared stack.
  kNotWalkable,   // Within a ScopedNotWalkable.
  kBadRecord,     // A published InterpretedFrame was overwritten or freed, or outlived its frame.
  kCopyEnded,     // The walk needed memory that its StackCopy does not have.
  kWrongTier,     // An interpreted frame's position is in a region whose tier is not kInterpreted.
  // The root of a stack that nobody declared, such as a goroutine's. Only a profile has this.
  kFiber,
  kBadChain,  // A FrameChain was half built, freed or cyclic, so script frames are missing.
};

// Such as "too deep". Async-signal-safe.
std::string_view ToString(WalkEnd end);

struct WalkResult {
  size_t frame_count = 0;
  WalkEnd end = WalkEnd::kRoot;
  bool complete = false;  // It reached a root with no gap and no guess.
};

// Fills `frames` with a thread's stack, leaf first.
//
// Async-signal-safe, and needs under 2 KiB of stack. Call it in a signal handler, or from another
// thread while the walked one is stopped. It changes nothing but `frames` and some caches,
// reads no code, and cannot be made to fault by wrong rules, registers, bounds or records.
WalkResult Walk(const CodeMap::Reader& code, const Context& context, const ThreadStacks& stacks,
                std::span<Frame> frames);

// Enough of a stopped thread to walk its stack later, or on another thread.
struct StackCopy {
  Registers registers;
  // The stack from `start` upwards. It should begin cpu::kRedZoneSize below the stack pointer,
  // since a rule may read that far down.
  Address start;
  std::span<const uint8_t> bytes;
  // What CopyStack keeps of the thread's published records and its other stacks, in a form of its
  // own. Leave it empty for a copy that comes from elsewhere, such as from perf. The walk then has
  // no InterpretedFrame or ExitFrame records to go by.
  std::span<const uint8_t> records;
};

// Copies all that Walk would read, or as much as fits, into `buffer`. The result views the buffer.
// Async-signal-safe. Call it where you could call Walk.
StackCopy CopyStack(const Context& context, const ThreadStacks& stacks, std::span<uint8_t> buffer);

// Like Walk, but it reads only the copy, whose contents need not be trusted. It takes the code map
// as it is now, so code that was on the stack must not have moved or died since the copy was made.
WalkResult WalkCopy(const CodeMap::Reader& code, const StackCopy& copy, std::span<Frame> frames);

}  // namespace vmp
