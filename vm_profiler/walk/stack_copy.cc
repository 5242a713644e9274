// A copy's `records` are a RecordsHeader, followed by segments as CopiedMemory reads them: the
// frames of any chains, the thread's Stack structures, the live parts of the stacks that the leaf's
// leads to, and each published record that lies in none of those.
#include "vm_profiler/walk/stack_copy.h"

#include <algorithm>

#include "vm_profiler/walk/copied_chains.h"

namespace vmp {
namespace internal {
namespace {

struct RecordsHeader {
  Address thread;  // Of the ThreadStacks.
  AddressRange signal_stack;
};

// A resumer's exit frame is its caller of the switch. The switch saves registers below that, and a
// rule may read them, so this much more is copied.
constexpr size_t kRoomForSwitch = 1024;

// The part of `stack` from `below` bytes under `sp` to its top, in whole words.
AddressRange LivePart(AddressRange stack, Address sp, size_t below) {
  const Address low = sp - std::min(sp - stack.start, below);
  const size_t size =
      std::min(stack.end() - low + kWordSize - 1, stack.size) / kWordSize * kWordSize;
  return {stack.end() - size, size};
}

// A program may protect a page within its live stack, as the guard of a fiber's stack that is a
// local array. The copy ends there.
AddressRange ReadablePart(AddressRange range) {
  return {range.start, ReadableSize(range) / kWordSize * kWordSize};
}

AddressRange TopOfUndeclaredStack(Address sp) {
  const Address low = sp - Abi::kRedZoneSize;
  return ReadablePart({ReadableSize({low, 1}) > 0 ? low : sp, kBytesOfUndeclaredStack});
}

// Fills in a StackCopy that views a buffer.
class BufferStream final : public CopyStream {
 public:
  BufferStream(std::span<uint8_t> buffer, StackCopy& copy) : next_(buffer.data()), copy_(copy) {}

  void Begin(AddressRange leaf) override {
    copy_.start = leaf.start;
    copy_.bytes = {next_, leaf.size};
    copy_.records = {};
  }

  // This does not use memcpy, which the sanitizers would check against the stack's poisoned parts.
  void Append(AddressRange memory) override {
    for (size_t at = 0; at < memory.size; at += kWordSize, next_ += kWordSize) {
      const uintptr_t word = LocalMemory::WordAt(memory.start + at);
      std::memcpy(next_, &word, sizeof word);
    }
    copy_.records = {std::to_address(copy_.bytes.end()), next_};
  }

  void AppendThroughKernel(AddressRange memory) override {
    CopyMemoryOrZeros(memory.start, {next_, memory.size});
    next_ += memory.size;
  }

 private:
  uint8_t* next_;
  StackCopy& copy_;
};

class StackCopier {
 public:
  StackCopier(const ThreadStacks& stacks, AddressRange signal_stack, size_t room, CopyStream& out)
      : thread_(Address::Of(&stacks)),
        current_(Address::Of(&stacks.current())),
        signal_stack_(signal_stack),
        room_(room),
        out_(out),
        memory_({thread_, sizeof stacks}) {}

  // The live part of the stack that holds `sp`. Empty if no declared stack does.
  AddressRange LeafPart(Address sp) {
    AddressRange holder = signal_stack_;
    ForEachStack(memory_, current_, [&](Address /*address*/, const StackValue& stack) {
      if (!holder.Contains(sp)) holder = stack.bounds;
      return !holder.Contains(sp);
    });
    return holder.Contains(sp) ? LivePart(holder, sp, Abi::kRedZoneSize) : AddressRange{sp, 0};
  }

  enum class Undeclared : uint8_t { kLeaveOut, kCopy };

  // Returns whether everything fitted.
  bool Copy(const Registers& registers, Undeclared undeclared = Undeclared::kLeaveOut,
            const ChainExport* chain_export = nullptr) {
    const Address sp = registers.sp();
    AddressRange leaf = LeafPart(sp);
    const bool is_undeclared = leaf.size == 0 && undeclared == Undeclared::kCopy;
    if (is_undeclared) leaf = TopOfUndeclaredStack(sp);
    // A stack that does not fit leaves some room, since its newest frames need their records.
    const size_t room_for_records = std::min(room_, kLeastRoomForRecords + room_ / 8);
    const size_t size = leaf.size + kLeastRoomForRecords <= room_
                            ? leaf.size
                            : std::min(leaf.size, room_ - room_for_records);
    leaf_ = ReadablePart({leaf.start, size});
    // A buffer with no room for the header gets no bytes either. With no records at all, a walk
    // would leave out script frames and not know it.
    out_.Begin(leaf_);
    is_undeclared ? out_.AppendThroughKernel(leaf_) : out_.Append(leaf_);
    room_ -= leaf_.size;
    const RecordsHeader header{thread_, signal_stack_};
    if (!AppendValue(header)) return false;
    if (own_chains::Exist()) AddChains(registers, chain_export);
    AddSegment({thread_, sizeof(ThreadStacks)});
    ForEachStack(memory_, current_, [this](Address address, const StackValue& /*stack*/) {
      if (address != thread_) AddStructure({address, sizeof(Stack)});
      return true;
    });
    AddStacksFrom(sp);
    return has_room_ && !may_lack_frames_ && leaf_.size == leaf.size;
  }

 private:
  // Enough for the header and the structures of a thread with one coroutine.
  static constexpr size_t kLeastRoomForRecords = 256;

  // The chains leave room for the structures without which a walk cannot begin. They come first, so
  // a copy that is too small to say anything of them lacks those too, and cannot pass for whole.
  [[gnu::noinline]] void AddChains(const Registers& registers, const ChainExport* chain_export) {
    constexpr size_t kRoomForStructures =
        sizeof(CopiedMemory::SegmentHeader) + sizeof(ThreadStacks);
    const size_t room =
        std::max(room_ - std::min(room_, kRoomForStructures), std::min(room_, kRoomForStructures));
    const size_t used =
        AppendOwnChains(registers, *thread_.As<const ThreadStacks>(), chain_export, room, out_);
    room_ -= used;
    may_lack_frames_ |= room - used < kRoomForStructures;
  }

  // Adds the records of each stack, and the live part of each that a walk from `sp` can lead to.
  void AddStacksFrom(Address sp) {
    bool is_outer = signal_stack_.Contains(sp);
    ForEachStack(memory_, current_, [&](Address /*address*/, const StackValue& stack) {
      const AddressRange copied = is_outer ? AddSegment(OuterPart(stack, sp)) : leaf_;
      AddRecords<InterpretedFrameValue>(stack.interpreted_frames, copied);
      AddRecords<ExitFrameValue>(stack.exit_frames, copied);
      is_outer = is_outer || stack.bounds.Contains(sp);
      return has_room_;
    });
  }

  // No register holds the stack pointer of a stack that the thread has left. A resumer's is near
  // its newest exit frame. The one that a signal interrupted is saved somewhere on the signal
  // stack, so the lowest word there that could be it is taken for it.
  AddressRange OuterPart(const StackValue& stack, Address leaf_sp) {
    Address sp = stack.bounds.end();
    RecordCursor<ExitFrameValue> exits;
    exits.Start(memory_, stack.exit_frames);
    if (const ExitFrameValue* exit = exits.get();
        exit && stack.bounds.Contains(exit->stack_pointer))
      sp = exit->stack_pointer;
    for (size_t at = 0; signal_stack_.Contains(leaf_sp) && at < leaf_.size; at += kWordSize) {
      const Address word(LocalMemory::WordAt(leaf_.start + at));
      const bool fits = stack.bounds.end() - word + 2 * kRoomForSwitch <= room_;
      if (!stack.bounds.Contains(word)) continue;
      if (fits) sp = std::min(sp, word);
      may_lack_frames_ |= !fits;
    }
    if (sp == stack.bounds.end()) {
      may_lack_frames_ = true;
      return {};
    }
    const AddressRange live = LivePart(stack.bounds, sp, kRoomForSwitch);
    const AddressRange readable = ReadablePart({live.start, std::min(live.size, room_)});
    may_lack_frames_ |= readable != live;
    return readable;
  }

  // A record whose seal is broken is copied too, so that the walk finds it broken.
  template <typename Record>
  void AddRecords(Address head, AddressRange copied) {
    RecordCursor<Record> cursor;
    cursor.Start(memory_, head);
    for (Address next = head; next != Address() && has_room_; cursor.Next(memory_)) {
      if (!copied.Contains(next) || !copied.Contains(next + (sizeof(Record) - 1)))
        AddStructure({next, sizeof(Record)});
      const Record* record = cursor.get();
      if (record == nullptr) break;
      next = record->link.previous;
    }
  }

  // A structure that cannot be read is copied as zeros, which have no bounds and no valid seal. A
  // walk of the copy then fails as one in place does, rather than blame the size of the copy.
  void AddStructure(AddressRange range) {
    static constexpr StackValue kZeros;
    static_assert(sizeof kZeros >= sizeof(InterpretedFrameValue) &&
                  sizeof kZeros >= sizeof(ExitFrameValue));
    AddSegment(range, memory_.CanRead(range) ? range.start : Address::Of(&kZeros));
  }

  // Returns the part of the range that fitted.
  AddressRange AddSegment(AddressRange range) { return AddSegment(range, range.start); }
  AddressRange AddSegment(AddressRange range, Address contents) {
    if (range.size == 0) return range;
    const size_t room = room_ - std::min(room_, sizeof(CopiedMemory::SegmentHeader));
    const CopiedMemory::SegmentHeader fitting{range.start,
                                              std::min(range.size, room / kWordSize * kWordSize)};
    has_room_ = has_room_ && fitting.size == range.size;
    if (fitting.size > 0 && AppendValue(fitting)) Append({contents, fitting.size});
    return fitting;
  }

  bool AppendValue(const auto& value) {
    if (room_ < sizeof value) return false;
    Append({Address::Of(&value), sizeof value});
    return true;
  }

  void Append(AddressRange memory) {
    out_.Append(memory);
    room_ -= memory.size;
  }

  const Address thread_;
  const Address current_;
  const AddressRange signal_stack_;
  size_t room_;
  CopyStream& out_;
  LocalMemory memory_;
  AddressRange leaf_;  // As much of the leaf's stack as was copied.
  bool has_room_ = true;
  bool may_lack_frames_ = false;  // Some outer stack was not copied from its stack pointer up.
};

}  // namespace

bool CopyRestOfStack(const WalkState& state, const ThreadStacks& stacks, std::span<uint8_t> buffer,
                     StackCopy& copy) {
  BufferStream out(buffer, copy);
  StackCopier copier(stacks, state.stack.signal_stack(), buffer.size(), out);
  const Address sp = state.frame.sp();
  return copier.LeafPart(sp).size < buffer.size() && copier.Copy(state.frame);
}

bool CopyUndeclaredStack(Address sp, std::span<uint8_t> buffer, StackCopy& copy) {
  const AddressRange top = TopOfUndeclaredStack(sp);
  if (top.size == 0 || top.size > buffer.size()) return false;
  BufferStream out(buffer, copy);
  out.Begin(top);
  out.AppendThroughKernel(top);
  return true;
}

void StreamStack(const Context& context, const ThreadStacks& stacks,
                 const ChainExport& chain_export, size_t room, CopyStream& out) {
  StackCopier(stacks, context.signal_stack, room, out)
      .Copy(context.registers, StackCopier::Undeclared::kCopy, &chain_export);
}

std::span<const uint8_t> SegmentsOf(const StackCopy& copy) {
  return copy.records.subspan(std::min(copy.records.size(), sizeof(RecordsHeader)));
}

CopiedMemory MemoryOf(const StackCopy& copy) { return {copy.start, copy.bytes, SegmentsOf(copy)}; }

WalkState StateAtLeafOf(const StackCopy& copy, CopiedMemory& memory) {
  if (RecordsHeader header; copy.records.size() >= sizeof header) {
    std::memcpy(&header, copy.records.data(), sizeof header);
    return WalkState::AtLeaf(memory, copy.registers, header.signal_stack, header.thread);
  }
  return WalkState::OnUndeclaredStack(memory, copy.registers, copy.start);
}

}  // namespace internal

StackCopy CopyStack(const Context& context, const ThreadStacks& stacks, std::span<uint8_t> buffer) {
  StackCopy copy{context.registers};
  internal::BufferStream out(buffer, copy);
  internal::StackCopier(stacks, context.signal_stack, buffer.size(), out).Copy(context.registers);
  return copy;
}

}  // namespace vmp
