#pragma once

#include <map>
#include <memory_resource>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "jit_test_vm/language/bytecode.h"

namespace jit_test_vm {

// The script-level stack, kept from a program's trace events alone. It judges the stacks that walks
// find: between events those must be equal to it, and during a call or return either the old stack
// or the new. A tail call counts as a return and then a call.
class ScriptStack {
 public:
  struct Activation {
    uint32_t function;  // Its number.
    uint32_t line;      // In this stack, that of the call that it is making, or else zero.
  };

  explicit ScriptStack(std::pmr::memory_resource* memory)
      : current_(memory), old_(memory), resume_depths_(memory), suspended_(memory) {}

  // Both return what is wrong, or nothing.
  std::string_view Apply(TraceEvent event);
  // `walked` is root first. If it `was_cut`, only its newest frames are there.
  std::string_view Check(std::span<const Activation> walked, bool was_cut);

 private:
  using Activations = std::pmr::vector<Activation>;

  void BeginChange();

  Activations current_;
  Activations old_;
  bool old_allowed_ = false;    // Until a walk has seen the new one.
  bool callee_allowed_ = true;  // On top of `current_`, since kEntered comes after a prologue.
  std::optional<uint32_t> callee_seen_;
  bool failing_ = false;
  std::pmr::vector<size_t> resume_depths_;
  std::pmr::map<uint32_t, Activations> suspended_;
};

}  // namespace jit_test_vm
