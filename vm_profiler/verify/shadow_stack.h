#pragma once

#include <map>
#include <memory_resource>
#include <vector>

#include "vm_profiler/platform/instruction.h"

namespace vmp::internal {

// The calls that have executed and not ended. It knows nothing of unwind rules.
//
// Each call's return address is followed through the registers and stack slots that it is copied
// to. The call ends when a return or a jump takes one of those copies. It is abandoned, with all
// calls after it, when the last copy is overwritten or popped: that is how a tail call drops an
// adaptor, and what longjmp and exceptions do.
//
// Each machine stack has its own calls. Those of a coroutine sit on top of its resumer's.
class ShadowStack {
 public:
  struct Call {
    Address instruction;
    Address return_address;
  };

  ShadowStack(std::pmr::memory_resource* memory, AddressRange first_stack);

  // Takes in an instruction that has just run. `stack` holds the new stack pointer. Returns whether
  // it was a call or a return, rather than anything else.
  bool Execute(const InstructionEffect& effect, const Registers& before, const Registers& after,
               AddressRange stack);

  size_t depth() const;
  // The newest calls first, up to `limit`.
  void List(size_t limit, std::pmr::vector<Call>& calls) const;

 private:
  struct Entry {
    Call call;
    uint64_t serial;
    int copy_count;
  };
  using Entries = std::pmr::vector<Entry>;
  // Refers to an entry, which may have ended since.
  struct Copy {
    Entries* entries;
    size_t index;
    uint64_t serial;
  };

  static Entry* Resolve(const Copy& copy);
  std::optional<Copy> CopyIn(std::optional<Cell> cell) const;
  void Erase(Cell from, Cell to);
  void SwitchTo(AddressRange stack, Address sp);

  std::pmr::map<Address, Entries> entries_by_stack_;
  std::pmr::vector<Entries*> active_;  // The thread's own stack first.
  AddressRange stack_;
  std::pmr::map<Cell, Copy> copies_;
  uint64_t call_count_ = 0;
};

}  // namespace vmp::internal
