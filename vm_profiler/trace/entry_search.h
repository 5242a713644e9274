#pragma once

#include <boost/container/static_vector.hpp>

#include "codemap/machine/symbolic_frame.h"
#include "vm_profiler/trace/address_set.h"
#include "vm_profiler/trace/code_reader.h"

namespace vmp::internal {

// Returns how many bytes of arguments have been pushed, given how many had been before `in`.
inline int32_t CountPushedArguments(int32_t pushed_bytes, const machine::Instruction& in) {
  if (in.op == machine::Instruction::Op::kPush) return pushed_bytes + in.stack_bytes;
  const bool sets_frame_pointer = in.to.Is(cpu::kFramePointer) && in.from.Is(cpu::kStackPointer);
  return in.Writes(cpu::kStackPointer) || sets_frame_pointer ? 0 : pushed_bytes;
}

// Follows code from where a call would enter it. Unlike InferRules, it needs no end to the
// function, stops at the first path that serves, and allocates nothing. It is async-signal-safe if
// its reader is. One thread at a time.
class EntrySearch {
 public:
  explicit EntrySearch(CodeReader& code) : code_(code) {}

  // What a callee is taken to do with the arguments that were pushed for it.
  enum class Arguments : uint8_t { kLeft, kPopped };

  // The rule at `pc`, supposing that it is in a function that begins at `entry`. None if no path
  // leads there.
  std::optional<UnwindRule> RuleAt(Address pc, Address entry,
                                   Arguments arguments = Arguments::kLeft);
  // How many bytes of its caller's stack a function pops. None if that is not a constant, or if no
  // return is in sight.
  std::optional<int32_t> BytesPoppedBy(Address entry);
  // Whether the first return that it finds is to the address that a call would have left.
  bool ReturnsAsItBegan(Address entry);
  // Returns the nearest address at or below `address` at which a prologue may begin. It does not
  // look below `lowest`.
  std::optional<Address> PrologueAtOrBelow(Address address, Address lowest);

 private:
  static constexpr size_t kMostPaths = 128;

  struct Path {  // NOLINT(bugprone-exception-escape): as for its frame.
    Address pc;
    machine::SymbolicFrame frame;
    int32_t pushed_bytes = 0;  // Since the prologue, or the last call.
  };

  // Returns the first path for which `is_goal(path, instruction)` holds.
  std::optional<Path> Search(Address entry, int budget, const auto& is_goal,
                             Arguments arguments = Arguments::kLeft);
  bool Advance(Path& path, const machine::FullInstruction& in, machine::Value anchor,
               Arguments arguments);

  CodeReader& code_;
  boost::container::static_vector<Path, kMostPaths> pending_;
  AddressSet<1024> visited_;
};

}  // namespace vmp::internal
