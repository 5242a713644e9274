#include "vm_profiler/verify/shadow_stack.h"

#include <algorithm>

#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

using Kind = InstructionEffect::Kind;

namespace {

bool Holds(Cell slot, Address return_address) {
  uintptr_t word = 0;
  return LocalMemory().Load(Address(Raw(slot)), {&word, 1}) &&
         cpu::StripSignature(Address(word)) == return_address;
}

}  // namespace

ShadowStack::ShadowStack(std::pmr::memory_resource* memory, AddressRange first_stack)
    : entries_by_stack_(memory), active_(memory), stack_(first_stack), copies_(memory) {
  active_.push_back(&entries_by_stack_[first_stack.start]);
}

bool ShadowStack::Execute(const InstructionEffect& effect, const Registers& before,
                          const Registers& after, AddressRange stack) {
  std::optional<Copy> moved = CopyIn(effect.source);
  const std::optional<Copy> second_moved = CopyIn(effect.second_source);
  Entries& entries = *active_.back();
  bool returned = false;
  if (effect.kind == Kind::kCall) {
    moved = Copy{&entries, entries.size(), ++call_count_};
    entries.push_back({{before.pc(), effect.next}, call_count_, 0});
    std::ranges::transform(Abi::kCalleeSaved, entries.back().call.saved_registers.begin(),
                           [&before](Register reg) { return before.Get(reg).value_or(Address()); });
  } else if (effect.kind != Kind::kOther && moved) {
    moved->entries->resize(moved->index);
    returned = true;
  }

  // The new copy is counted before the old ones are erased. Otherwise an instruction that
  // overwrites the only copy while moving it would abandon the call.
  std::array moves = {std::pair(moved, effect.destination),
                      std::pair(second_moved, effect.second_destination)};
  for (auto& [copy, to] : moves) {
    if (to && !IsRegister(*to) && !stack_.Contains(Address(Raw(*to)))) to.reset();
    if (copy && to) ++Resolve(*copy)->copy_count;
  }
  // An exception unwinder enters a handler by a return that matches no call. The copies that it
  // leaves in scratch registers must not keep the unwound calls alive.
  const bool lands_elsewhere = effect.kind == Kind::kReturn && !returned;
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    const bool is_stray = lands_elsewhere && !IsCalleeSaved(static_cast<Register>(i));
    if (is_stray || (effect.written_registers >> i & 1) != 0) Erase(Cell{i}, Cell{i + 1});
  }
  if (const AddressRange written = effect.written_memory; stack_.Overlaps(written)) {
    const bool may_be_masked = written.size > kWordSize && !effect.destination;
    Erase(CellAt(written.start - (kWordSize - 1)), CellAt(written.end()), may_be_masked);
  }
  for (const auto& [copy, to] : moves) {
    if (copy && to) copies_.insert_or_assign(*to, *copy);
  }

  if (stack != stack_) {
    SwitchTo(stack, after.sp());
  } else if (after.sp() > before.sp()) {
    Erase(CellAt(before.sp()), CellAt(after.sp()));
  }
  return returned || effect.kind == Kind::kCall;
}

ShadowStack::Entry* ShadowStack::Resolve(const Copy& copy) {
  Entries& entries = *copy.entries;
  const bool is_live = copy.index < entries.size() && entries[copy.index].serial == copy.serial;
  return is_live ? &entries[copy.index] : nullptr;
}

std::optional<ShadowStack::Copy> ShadowStack::CopyIn(std::optional<Cell> cell) const {
  const auto found = cell ? copies_.find(*cell) : copies_.end();
  if (found == copies_.end() || Resolve(found->second) == nullptr) return std::nullopt;
  return found->second;
}

// A masked vector store, as at the end of memset, names more memory than it changes.
void ShadowStack::Erase(Cell from, Cell to, bool spares_unchanged) {
  for (auto next = copies_.lower_bound(from); next != copies_.end() && next->first < to;) {
    const auto [cell, copy] = *next;
    Entry* entry = Resolve(copy);
    if (spares_unchanged && entry != nullptr && Holds(cell, entry->call.return_address)) {
      ++next;
      continue;
    }
    next = copies_.erase(next);
    if (entry != nullptr && --entry->copy_count == 0) copy.entries->resize(copy.index);
  }
}

// A switch to a stack in the chain of resumers is a yield, and shortens the chain. A switch to any
// other stack is a resume, and extends it.
void ShadowStack::SwitchTo(AddressRange stack, Address sp) {
  stack_ = stack;
  Entries* entries = &entries_by_stack_[stack.start];
  active_.erase(std::ranges::find(active_, entries), active_.end());
  active_.push_back(entries);
  if (stack.size > 0) Erase(CellAt(stack.start), CellAt(sp));
}

size_t ShadowStack::depth() const {
  size_t depth = 0;
  for (const Entries* entries : active_) depth += entries->size();
  return depth;
}

void ShadowStack::List(size_t limit, std::pmr::vector<Call>& calls) const {
  calls.clear();
  for (size_t stack = active_.size(); stack-- > 0;) {
    const Entries& entries = *active_[stack];
    for (size_t i = entries.size(); i-- > 0 && calls.size() < limit;)
      calls.push_back(entries[i].call);
  }
}

}  // namespace vmp::internal
