// The two symbols through which a debugger learns of generated code. It stops at each call of the
// function, and then reads the descriptor. The GDB manual's "JIT Interface" gives the layouts.
#pragma once

#include <cstdint>

#include "codemap/result.h"

namespace vmp::internal {

inline constexpr const char* kGdbDescriptorSymbol = "__jit_debug_descriptor";
inline constexpr const char* kGdbNotifySymbol = "__jit_debug_register_code";

struct GdbEntry {
  GdbEntry* next = nullptr;
  GdbEntry* previous = nullptr;
  const uint8_t* elf = nullptr;
  uint64_t elf_size = 0;
};

struct GdbDescriptor {
  enum class Action : uint32_t { kNone, kRegister, kUnregister };

  uint32_t version = 1;
  Action action = Action::kNone;
  GdbEntry* changed_entry = nullptr;
  GdbEntry* first_entry = nullptr;
};

struct GdbInterface {
  GdbDescriptor* descriptor = nullptr;
  void (*notify)() = nullptr;
};

// For a process that has no such symbols yet. gdb_hooks_linked.cc defines this, and in the shared
// library gdb_hooks_loader.cc does. Hold no lock.
Result<GdbInterface> OwnGdbInterface();

}  // namespace vmp::internal
