// Everything here is async-signal-safe.
#pragma once

#include <optional>

#include "codemap/cpu.h"
#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

// The part of a thread's memory that one frame's rule may read. Rules are untrusted, and these
// bounds are what keeps a wrong one from faulting.
template <typename Memory>
class StackMemory {
 public:
  StackMemory(Memory& memory, AddressRange live_stack, AddressRange resumer_stack = {})
      : memory_(memory), live_stack_(live_stack), resumer_stack_(resumer_stack) {}

  std::optional<Address> Read(Address address) const {
    Address word;
    if (!(Holds(live_stack_, address) || Holds(resumer_stack_, address)) ||
        !LoadInto(memory_, address, word))
      return std::nullopt;
    return word;
  }
  std::optional<Address> Read(std::optional<Address> address) const {
    return address ? Read(*address) : std::nullopt;
  }

 private:
  static bool Holds(AddressRange range, Address word) {
    return range.Contains(word) && range.Contains(word + (kWordSize - 1));
  }

  Memory& memory_;
  AddressRange live_stack_;
  AddressRange resumer_stack_;
};

// The two words that a frame pointer points at.
struct FrameRecord {
  Address callers_frame_pointer;
  Address return_address;
};

// One step along a chain of frame pointers. The walker's guesses and the plain walk that the
// verifiers compare it with both take this step.
template <typename Memory>
std::optional<FrameRecord> ReadFrameRecord(const StackMemory<Memory>& memory,
                                           Address frame_pointer) {
  if (frame_pointer.value() % kWordSize != 0) return std::nullopt;
  const std::optional<Address> callers = memory.Read(frame_pointer);
  const std::optional<Address> return_address = memory.Read(frame_pointer + kWordSize);
  if (!callers || !return_address) return std::nullopt;
  return FrameRecord{*callers, cpu::StripSignature(*return_address)};
}

}  // namespace vmp::internal
