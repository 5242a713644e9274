#include "jit_test_vm/runtime/heap.h"

#include <utility>

#include "jit_test_vm/jit/stubs.h"
#include "vm_profiler/allocations.h"
#include "vm_profiler/profiler.h"

namespace jit_test_vm {
namespace {

constexpr size_t kAllowance = size_t{1} << 30;
constexpr size_t kLeastBetweenCollections = size_t{1} << 20;

}  // namespace

Heap::~Heap() { vmp::ReportFreeRange(block_pages_.range()); }

bool Heap::Reserve() {
  for (Pages* pages : {&array_pages_, &block_pages_}) {
    if (pages->range().size > 0) continue;
    if (pages->Reserve(kAllowance) && Pages::Protect(pages->range(), Pages::Use::kData)) continue;
    pages->Release();
    return false;
  }
  return true;
}

bool Heap::HasRoomFor(size_t bytes) const {
  return bytes + block_bytes_ + (array_count_ + 1) * sizeof(Array) +
             coroutines_.size() * sizeof(Coroutine) <=
         kAllowance;
}

Array* Heap::NewArray(size_t length) {
  if (length > kAllowance || !Reserve()) return nullptr;
  const size_t size = BlockSize(length);
  if (block_bytes_ > collect_at_ + kLeastBetweenCollections || !HasRoomFor(size)) Collect();
  if (!HasRoomFor(size)) return nullptr;

  if (free_arrays_.empty()) {
    ++array_count_;
    free_arrays_.push_back(&arrays().back());
  }
  Array* array = free_arrays_.back();
  free_arrays_.pop_back();
  Block* block = BlockAt(std::exchange(block_bytes_, block_bytes_ + size));
  block->owner = array;
  *array = {{reinterpret_cast<Value*>(block + 1), length}};
  std::ranges::fill(array->elements, Value());
  vmp::ReportAllocation(block, sizeof(Array) + size, "Array");
  return array;
}

Coroutine* Heap::NewCoroutine(Function& body) {
  if (!HasRoomFor(sizeof(Coroutine))) return nullptr;
  return &coroutines_.emplace_back(body, static_cast<uint32_t>(coroutines_.size()));
}

[[gnu::noinline]] HeapFrame* Heap::NewFrame(Function& function) {
  constexpr size_t kMostFrameBytes = size_t{64} << 20;
  const size_t size = sizeof(HeapFrame) + function.bytecode->register_count * sizeof(Value);
  if (frame_bytes_ + size > kMostFrameBytes) return nullptr;
  frame_bytes_ += size;
  return new (frames_.allocate(size, alignof(HeapFrame))) HeapFrame{.function = &function};
}

void Heap::Collect() {
  __builtin_unwind_init();  // Puts the callers' registers on the stack, for MarkRoots to find.
  const vmp::ScopedMarker marker("Collect", "mark and compact", /*with_stack=*/true);
  MarkRoots();
  while (!marked_but_not_scanned_.empty()) {
    const Array* array = marked_but_not_scanned_.back();
    marked_but_not_scanned_.pop_back();
    MarkValues(array->elements);
  }
  Compact();
  collect_at_ = 2 * block_bytes_;
}

[[gnu::noinline]] void Heap::MarkRoots() {
  MarkStack(vmp::Address::Of(__builtin_dwarf_cfa()), state_.stack->bounds.end());
  for (const Coroutine& coroutine : coroutines_) {
    MarkValues({&coroutine.message, 1});
    if (coroutine.phase == Coroutine::Phase::kSuspended) MarkFrames(coroutine.suspended_frame);
    if (coroutine.stack.bounds.size == 0) continue;
    if (coroutine.phase == Coroutine::Phase::kSuspended)
      MarkStack(coroutine.suspended_sp - Stubs::kSavedBySwitch, coroutine.stack.bounds.end());
    if (coroutine.phase == Coroutine::Phase::kRunning)
      MarkStack(*coroutine.resumers_sp() - Stubs::kSavedBySwitch,
                coroutine.stack.resumer.load()->bounds.end());
  }
  MarkFrames(state_.frame);
  MarkValues(globals_);
  MarkValues(std::span(state_.pending_arguments).first(state_.pending_count));
  for (const std::vector<Value>& values : held_values) MarkValues(values);
}

[[gnu::no_sanitize_address]] void Heap::MarkStack(vmp::Address low, vmp::Address high) {
  for (vmp::Address slot = low - low.value() % vmp::kWordSize; slot < high;
       slot = slot + vmp::kWordSize) {
    const size_t index =
        (vmp::Address(*slot.As<const volatile uintptr_t>()) - array_pages_.range().start) /
        sizeof(Array);
    if (index < array_count_) Mark(&arrays()[index]);
  }
}

void Heap::MarkFrames(HeapFrame* newest) {
  for (HeapFrame* frame = newest; frame != nullptr; frame = frame->caller) {
    if (frame->function != nullptr)
      MarkValues({frame->registers(), frame->function->bytecode->register_count});
  }
}

void Heap::MarkValues(std::span<const Value> values) {
  for (const Value value : values) Mark(value.array());
}

void Heap::Mark(Array* array) {
  if (array == nullptr || array->elements.data() == nullptr) return;
  if (!std::exchange(array->marked, true)) marked_but_not_scanned_.push_back(array);
}

// Blocks are visited in order, so each is reported dead or moved before another takes its place.
void Heap::Compact() {
  size_t kept_bytes = 0;
  for (size_t offset = 0; offset < block_bytes_;) {
    Block* block = BlockAt(offset);
    Array& array = *block->owner;
    const size_t size = BlockSize(array.elements.size());
    offset += size;
    if (!std::exchange(array.marked, false)) {
      vmp::ReportFree(block);
      array = {};
      free_arrays_.push_back(&array);
      continue;
    }
    Block* place = BlockAt(std::exchange(kept_bytes, kept_bytes + size));
    if (place == block) continue;
    std::memmove(place, block, size);
    array.elements = {reinterpret_cast<Value*>(place + 1), array.elements.size()};
    vmp::ReportMove(block, place);
  }
  block_bytes_ = kept_bytes;
}

}  // namespace jit_test_vm
