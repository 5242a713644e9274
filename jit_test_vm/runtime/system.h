// What the VM needs of the operating system, besides Pages.
#pragma once

#include <cstdint>
#include <span>

#include "codemap/address.h"
#include "jit_test_vm/runtime/value.h"

namespace jit_test_vm {

// Sorts by the C library's own function, so that a comparison runs above frames that are not ours.
class Comparison {
 public:
  virtual int Compare(Value left, Value right) = 0;

 protected:
  ~Comparison() = default;
};
void SortInCLibrary(std::span<Value> values, Comparison& comparison);

// A pointer for each thread, which lies at the same offset from every thread's thread pointer.
namespace thread_slot {
const void* Get();
void Set(const void* value);
uint64_t Offset();
}  // namespace thread_slot

// Call this first on a coroutine's new stack. Windows raises no exception on a stack whose bounds
// it has not been told.
void TellSystemOfStack(vmp::AddressRange stack);

}  // namespace jit_test_vm
