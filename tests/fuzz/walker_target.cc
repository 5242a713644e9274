#include "tests/fuzz/walker_target.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "codemap/code_map.h"
#include "tests/fuzz/input.h"
#include "vm_profiler/sources/packed_labels.h"

namespace vmp::fuzz {
namespace {

// Each area ends where a guard page begins.
enum Area : uint8_t { kOwnStack, kCoroutineStack, kSignalStack, kHeap, kCopy, kAreaCount };
constexpr size_t kAreaSize = 512;
constexpr size_t kCopySize = 4096;
constexpr size_t kWordsPerStack = 16;  // The rest of each stack is zero.

size_t PageSize() { return static_cast<size_t>(getpagesize()); }

std::span<uint8_t> BytesOf(Area area, size_t size = kAreaSize) {
  static uint8_t* const pages = [] {
    auto* all = static_cast<uint8_t*>(mmap(nullptr, (2 * kAreaCount + 1) * PageSize(), PROT_NONE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (size_t i = 0; i < kAreaCount; ++i)
      Require(mprotect(all + (2 * i + 1) * PageSize(), PageSize(), PROT_READ | PROT_WRITE) == 0);
    return all;
  }();
  return {pages + (2 * size_t{area} + 2) * PageSize() - size, size};
}

AddressRange RangeOf(Area area) { return {Address::Of(BytesOf(area).data()), kAreaSize}; }

// Builds a thread's state from the input. Any pointer in it may be to a guard page, or junk.
class Thread {
 public:
  explicit Thread(Input& input) : input_(input) {
    for (const Area area : {kOwnStack, kCoroutineStack, kSignalStack, kHeap})
      std::ranges::fill(BytesOf(area), 0);
    stacks.own.bounds = RangeOf(kOwnStack);
    context.registers.set_pc(TakeWord());
    context.registers.Set(cpu::kStackPointer, TakeWord());
    for (int left = input_.Take() % 16; left > 0; --left) {
      const auto reg = static_cast<Register>(input_.Take() % cpu::kRegisterCount);
      context.registers.Set(reg, TakeWord());
    }
    for (const Area area : {kOwnStack, kCoroutineStack, kSignalStack}) {
      for (size_t i = kWordsPerStack; i > 0; --i)
        Put(RangeOf(area).end() - i * kWordSize, TakeWord());
    }
    const int part_count = input_.Take() % 16;
    is_plain = part_count == 0;
    for (int i = 0; i < part_count; ++i) AddPart();
  }

  Context context;
  ThreadStacks stacks;
  bool is_plain = true;  // It has one stack, and no records.

 private:
  // An address in code or bytecode, one near the end of an area, or any at all.
  Address TakeWord() {
    const uint8_t kind = input_.Take();
    if (kind == UINT8_MAX) return Address(input_.Take<uintptr_t>());
    if (kind % 2 == 0) return kCode.start + kind * size_t{2} + 1;
    const auto area = static_cast<Area>(kind / 2 % 4);
    return RangeOf(area).start + kAreaSize / 2 + input_.Take() * size_t{2};
  }

  // Writes as much of the value as lies in an area.
  static void Put(Address address, const auto& value) {
    for (const Area area : {kOwnStack, kCoroutineStack, kSignalStack, kHeap}) {
      if (!RangeOf(area).Contains(address)) continue;
      const std::span<uint8_t> room = BytesOf(area).subspan(address - RangeOf(area).start);
      std::memcpy(room.data(), static_cast<const void*>(&value),
                  std::min(sizeof value, room.size()));
    }
  }

  template <typename T>
  static T* PointerTo(Address address) {
    return reinterpret_cast<T*>(address.value());
  }

  // The seal is right, since the fuzzer would never guess it. Other parts may overwrite it.
  template <typename Record>
  void Publish(Record& record, std::atomic<const Record*>& head) {
    const Address place = TakeWord();
    record.link.previous = input_.Take() < 0xf0 ? head.load() : PointerTo<Record>(TakeWord());
    record.link.seal = Address::Of(record.link.previous).value() ^ place.value();
    Put(place, record);
    head = PointerTo<Record>(place);
  }

  void AddPart() {
    const uint8_t kind = input_.Take();
    Stack& stack = kind < 0x80 ? stacks.own : coroutine_;
    if (kind % 8 == 0) {
      InterpretedFrame frame{{}, TakeWord(), TakeWord(), (kind & 8) != 0};
      if ((kind & 16) != 0) {
        const uint64_t check = internal::FrameCheckBits(frame.stack_address, TakeWord());
        std::memcpy(frame.frame_check.data(), &check, frame.frame_check.size());
      }
      Publish(frame, stack.interpreted_frames);
    } else if (kind % 8 == 1) {
      ExitFrame frame{{}, TakeWord(), TakeWord(), TakeWord()};
      Publish(frame, stack.exit_frames);
    } else if (kind % 8 == 2) {
      Label label{{},
                  PointerTo<char>(TakeWord()),
                  input_.Take(),
                  PointerTo<char>(TakeWord()),
                  input_.Take() * size_t{2}};
      Publish(label, stack.labels);
    } else if (kind % 8 == 3) {
      EnterCoroutine();
    } else if (kind % 8 == 4) {
      context.signal_stack = TakeBounds(kSignalStack);
    } else if (kind % 8 == 5) {
      stack.bounds = TakeBounds(kind < 0x80 ? kOwnStack : kCoroutineStack);
    } else if (kind % 8 == 6) {
      stack.outermost_frame = TakeWord();
    } else {
      const Address place = TakeWord();
      Put(place, TakeWord());
    }
  }

  // A stack's bounds may take in its guard pages.
  AddressRange TakeBounds(Area area) {
    const uint8_t extra = input_.Take();
    const size_t below = (extra & 1) != 0 ? 2 * PageSize() - kAreaSize : 0;
    const size_t above = (extra & 2) != 0 ? PageSize() : 0;
    return {RangeOf(area).start - below, below + kAreaSize + above};
  }

  // The coroutine's own description may lie in an area, and its resumer may be anything.
  void EnterCoroutine() {
    const uint8_t how = input_.Take();
    const auto take_stack = [this] {
      return PointerTo<Stack>(Address(TakeWord().value() & ~(kWordSize - 1)));
    };
    coroutine_.bounds = TakeBounds(kCoroutineStack);
    coroutine_.resumer = how % 4 == 1 ? take_stack() : &stacks.own;
    if (how % 4 == 2) coroutine_.resumer = &coroutine_;
    stacks.coroutine = &coroutine_;
    if ((how & 4) == 0) return;
    stacks.coroutine = take_stack();
    Put(Address::Of(stacks.coroutine.load()), coroutine_);
  }

  Input& input_;
  Stack coroutine_;
};

// Moves bytes to where a guard page follows them.
Bytes MoveBeforeGuard(Bytes bytes) {
  const std::span<uint8_t> moved = BytesOf(kCopy, bytes.size());
  std::ranges::copy(bytes, moved.begin());
  return moved;
}

}  // namespace

bool WalkStacks(Bytes bytes, PlantedRead planted) {
  Input input(bytes);
  const Result<UnwindTable> rules = input.TakeTable();
  if (!rules.ok()) return false;
  CodeMap map;
  map.Add({.range = kCode, .rules = rules.value()}).value();
  map.Add({.range = {kCode.end(), kCode.size}, .tier = Tier::kInterpreted}).value();
  const Thread thread(input);
  if (planted != nullptr) planted(thread.context, thread.stacks);

  std::vector<Frame> frames(16);
  const WalkResult walk = Walk(CodeMap::Reader(map), thread.context, thread.stacks, frames);
  Require(walk.frame_count >= 1 && walk.frame_count <= frames.size());
  Require(!walk.complete || walk.end == WalkEnd::kRoot);
  std::array<char, internal::kMaxPackedLabelsSize> labels{};
  Require(internal::PackLabels(thread.stacks, labels) <= labels.size());

  // A whole copy gives the same walk, and a damaged one at worst another.
  std::vector<uint8_t> buffer(kCopySize);
  StackCopy copy = CopyStack(thread.context, thread.stacks, buffer);
  std::vector<Frame> from_copy(frames.size());
  const WalkResult copy_walk = WalkCopy(CodeMap::Reader(map), copy, from_copy);
  if (thread.is_plain) {
    Require(copy_walk.end == walk.end && copy_walk.frame_count == walk.frame_count);
    for (size_t i = 0; i < walk.frame_count; ++i)
      Require(frames[i].address == from_copy[i].address);
  }
  std::vector<uint8_t> records(copy.records.begin(), copy.records.end());
  while (!input.empty() && !records.empty()) {
    const size_t at = input.Take() % records.size();
    records[at] = input.Take();
  }
  copy.records = MoveBeforeGuard(records);
  Require(WalkCopy(CodeMap::Reader(map), copy, from_copy).frame_count <= from_copy.size());
  return walk.frame_count > 1;
}

std::string WalkerSeedAfterTable() {
  using namespace std::string_literals;
  const std::string registers = "\2\1\x40\0"s;
  const std::string stacks(3 * kWordsPerStack, '\4');
  const std::string interpreted_frame = "\0\1\x44\x90\7\0\0"s;
  const std::string exit_frame = "\1\4\1\x50\1\x54\7\x20\0"s;
  const std::string label = "\2\7\x70\3\7\x74\2\7\x40\0"s;
  const std::string coroutine = "\3\0\3"s;
  const std::string signal_stack = "\4\0"s;
  return registers + stacks + '\5' + interpreted_frame + exit_frame + label + coroutine +
         signal_stack;
}

}  // namespace vmp::fuzz
