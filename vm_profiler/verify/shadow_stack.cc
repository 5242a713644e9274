#include "vm_profiler/verify/shadow_stack.h"

#include <algorithm>

namespace vmp::internal {

using Kind = InstructionEffect::Kind;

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
  } else if (effect.kind != Kind::kOther && moved) {
    moved->entries->resize(moved->index);
    returned = true;
  }

  // The new copy counts before the old ones go, so that a move does not abandon the call.
  std::array moves = {std::pair(moved, effect.destination),
                      std::pair(second_moved, effect.second_destination)};
  for (auto& [copy, to] : moves) {
    if (to && !IsRegister(*to) && !stack_.Contains(Address(Raw(*to)))) to.reset();
    if (copy && to) ++Resolve(*copy)->copy_count;
  }
  // An unwinder that "returns" to a handler may leave stray copies in scratch registers.
  const bool lands_elsewhere = effect.kind == Kind::kReturn && !returned;
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    const bool is_stray =
        lands_elsewhere && std::ranges::count(cpu::kCalleeSaved, static_cast<Register>(i)) == 0;
    if (is_stray || (effect.written_registers >> i & 1) != 0) Erase(Cell{i}, Cell{i + 1});
  }
  if (const AddressRange written = effect.written_memory; stack_.Overlaps(written)) {
    Erase(CellAt(written.start - (kWordSize - 1)), CellAt(written.end()));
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

void ShadowStack::Erase(Cell from, Cell to) {
  for (auto next = copies_.lower_bound(from); next != copies_.end() && next->first < to;) {
    const Copy copy = next->second;
    next = copies_.erase(next);
    Entry* entry = Resolve(copy);
    if (entry != nullptr && --entry->copy_count == 0) copy.entries->resize(copy.index);
  }
}

// Going to a stack that is active is a yield, and to any other a resume.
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
