// Everything here is async-signal-safe.
#pragma once

#include "codemap/internal/registry.h"
#include "vm_profiler/backtrace/mapped_images.h"
#include "vm_profiler/sources/own_stack.h"

namespace vmp::internal {

// The process's code as a backtrace sees it. It needs a pin on the registry.
//
// Only a running profile keeps the registry's native images up to date, and a crash handler cannot
// refresh them. So if there are `images`, those say which native code is at an address.
struct BacktraceCode {
  static constexpr bool kUsesCache = false;

  // What the registry has at the address, unless that is a library which has been unloaded.
  Match MatchAt(Address address) const;

  // These two are for the walker.
  void Find(Address address, CodeFacts& facts) const;
  bool ReadRule(Address address, LooseRule& out) const;

  const Registry& registry;
  MappedImages* images = nullptr;
  // Where the thread crashed, if no code is there. Most likely a call has just gone astray, so the
  // walk leaves that frame as it would a function's first instruction.
  std::optional<Address> wild_pc{};
};

// Like Walk, for the calling thread. It also copes with a stack that has overflowed, and with one
// that nobody declared.
OwnWalk WalkForBacktrace(const BacktraceCode& code, const Context& context,
                         const ThreadStacks& stacks, std::span<Frame> frames);

}  // namespace vmp::internal
