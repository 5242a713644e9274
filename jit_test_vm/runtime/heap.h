#pragma once

#include <deque>

#include "jit_test_vm/runtime/coroutine.h"
#include "jit_test_vm/runtime/value.h"

namespace jit_test_vm {

// Objects last as long as the VM. Both functions return null once it has used up its allowance.
class Heap {
 public:
  Array* NewArray(size_t length) {
    if (length > kAllowance || !Spend(sizeof(Array) + length * sizeof(Value))) return nullptr;
    return &arrays_.emplace_back(Array{std::vector<Value>(length)});
  }

  Coroutine* NewCoroutine(Function& body) {
    if (!Spend(sizeof(Coroutine))) return nullptr;
    return &coroutines_.emplace_back(body, static_cast<uint32_t>(coroutines_.size()));
  }

  Coroutine* running_coroutine = nullptr;

 private:
  static constexpr size_t kAllowance = size_t{1} << 30;

  bool Spend(size_t bytes) {
    if (bytes > kAllowance - spent_) return false;
    spent_ += bytes;
    return true;
  }

  std::deque<Array> arrays_;
  std::deque<Coroutine> coroutines_;
  size_t spent_ = 0;
};

}  // namespace jit_test_vm
