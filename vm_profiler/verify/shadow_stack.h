#pragma once

#include <map>
#include <memory_resource>
#include <vector>

#include "vm_profiler/verify/instruction.h"

namespace vmp::internal {

// The calls that have executed and not yet ended. The verifier checks each walk against this, so it
// knows nothing of unwind rules.
//
// Each call's return address is followed through the registers and stack slots that it is copied
// to. The call ends when a return or a jump takes one of those copies. It is abandoned, with all
// calls after it, when the last copy is overwritten or popped: that is how a tail call drops an
// adaptor, and what longjmp and exceptions do.
//
// Each machine stack has its own list of calls. A coroutine's calls count as newer than those of
// the stack that resumed it.
class ShadowStack {
 public:
  struct Call {
    Address instruction;
    Address return_address;
    std::array<Address, Abi::kCalleeSaved.size()> saved_registers{};  // As the caller left them.
  };

  ShadowStack(std::pmr::memory_resource* memory, AddressRange first_stack);

  // Applies an instruction that has just run. `stack` is the machine stack that the stack pointer
  // is now in. Returns whether the instruction made a call or returned from one.
  bool Execute(const InstructionEffect& effect, const Registers& before, const Registers& after,
               AddressRange stack);

  size_t depth() const;
  // Whether the cell holds the return address of a call that has not ended.
  bool HasCopyIn(Cell cell) const { return CopyIn(cell).has_value(); }
  // Fills `calls` with at most `limit` calls, the newest first.
  void List(size_t limit, std::pmr::vector<Call>& calls) const;

 private:
  struct Entry {
    Call call;
    uint64_t serial;  // Tells this call from an earlier one at the same depth.
    int copy_count;   // How many cells hold its return address.
  };
  using Entries = std::pmr::vector<Entry>;
  // A copy of a call's return address. That call may have ended since.
  struct Copy {
    Entries* entries;
    size_t index;
    uint64_t serial;
  };

  // Null if the call has ended.
  static Entry* Resolve(const Copy& copy);
  std::optional<Copy> CopyIn(std::optional<Cell> cell) const;
  // Forgets the copies in the cells [from, to), and abandons each call that has none left.
  void Erase(Cell from, Cell to, bool spares_unchanged = false);
  void SwitchTo(AddressRange stack, Address sp);

  std::pmr::map<Address, Entries> entries_by_stack_;
  std::pmr::vector<Entries*> active_;  // The chain of resumers, from the thread's own stack on.
  AddressRange stack_;
  std::pmr::map<Cell, Copy> copies_;
  uint64_t call_count_ = 0;
};

}  // namespace vmp::internal
