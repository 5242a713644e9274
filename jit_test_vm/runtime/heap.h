#pragma once

#include <deque>
#include <list>
#include <memory_resource>
#include <vector>

#include "jit_test_vm/runtime/coroutine.h"
#include "jit_test_vm/runtime/value.h"

namespace jit_test_vm {

// Arrays are collected by marking and compacting, and coroutines last as long as the VM.
//
// Any word on a machine stack that points at an Array keeps it alive. That is why an Array never
// moves, while the block that holds its elements does.
class Heap {
 public:
  Heap(const State& state, const std::vector<Value>& globals) : state_(state), globals_(globals) {}
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  // NewArray and NewCoroutine return null once the VM has reached its memory limit. NewArray may
  // collect garbage.
  Array* NewArray(size_t length);
  Coroutine* NewCoroutine(Function& body);
  // Returns null likewise. A frame lasts as long as the VM.
  HeapFrame* NewFrame(Function& function);
  void Collect();

  Coroutine* running_coroutine = nullptr;
  // Values that a host function needs to stay alive and in place while it calls the script.
  std::list<std::vector<Value>> held_values;

 private:
  // The header that comes before an array's elements.
  struct Block {
    Array* owner;
  };

  static size_t BlockSize(size_t length) { return sizeof(Block) + length * sizeof(Value); }
  bool Reserve();
  bool HasRoomFor(size_t bytes) const;
  std::span<Array> arrays() const { return {array_pages_.range().start.As<Array>(), array_count_}; }
  Block* BlockAt(size_t offset) const { return (block_pages_.range().start + offset).As<Block>(); }

  void MarkRoots();
  void MarkStack(vmp::Address low, vmp::Address high);
  void MarkFrames(HeapFrame* newest);
  void MarkValues(std::span<const Value> values);
  void Mark(Array* array);
  void Compact();

  const State& state_;
  const std::vector<Value>& globals_;
  Pages array_pages_;
  size_t array_count_ = 0;
  std::vector<Array*> free_arrays_;
  Pages block_pages_;
  size_t block_bytes_ = 0;
  size_t collect_at_ = 0;
  std::vector<Array*> marked_but_not_scanned_;
  std::deque<Coroutine> coroutines_;
  std::pmr::monotonic_buffer_resource frames_;
  size_t frame_bytes_ = 0;
};

}  // namespace jit_test_vm
