// What V8's events leave out about a piece of code, read from the objects that describe it on V8's
// heap. Their layout is private, so each function checks what it reads, and returns nothing if that
// makes no sense. Call them from the event that announces the code, during which nothing moves.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "codemap/region.h"

namespace vmp::v8_adapter {

// V8 gives positions in the source as character offsets, in the script of the innermost function.
struct ScriptPosition {
  int character = -1;
  InlinedCallIndex inlined_call = InlinedCallIndex::kNone;
};

// The position of the code from `code` up to the next place.
struct Place {
  CodeOffset code;
  ScriptPosition position;
};
using Places = std::vector<Place>;

struct OptimizedCode {
  struct Call {
    Address bytecode;  // The callee's first, or zero if it has none.
    ScriptPosition call_site;
  };

  Places places;
  std::vector<Call> inlined_calls;  // Each comes after its caller.
  // The exits to the deoptimizer, which end the code. Where `places` overlaps them, it is wrong.
  Places exits;
};

struct BaselineCode {
  struct Step {
    CodeOffset code;
    CodeOffset bytecode;
  };

  Address bytecode;  // The function's first.
  std::vector<Step> steps;
};

// Whether a function's bytecode still begins at the address. If that cannot be told, it is taken
// to. This one may be called in any event that is not part of a garbage collection.
bool IsStillBytecode(Address first_bytecode);

std::optional<OptimizedCode> ReadOptimizedCode(AddressRange code, int v8_major_version);
// `bytecode_sizes` has a row for each of the three widths of operands.
std::optional<BaselineCode> ReadBaselineCode(AddressRange code,
                                             std::span<const uint8_t> bytecode_sizes);

}  // namespace vmp::v8_adapter
