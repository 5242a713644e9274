#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "codemap/address.h"
#include "codemap/unwind_table.h"

namespace vmp {

// Identifies a region in one code map. An id is never reused, and stays the same when the code
// moves.
enum class RegionId : uint64_t { kNone = 0 };

enum class Tier : uint8_t {
  kNative,       // Compiled ahead of time.
  kInterpreted,  // Not machine code: the region holds bytecode, which interpreted frames point at.
  kBaseline,
  kOptimized,
  kStub,  // Generated code that belongs to no script function: trampolines, adaptors, built-ins.
  kJit,   // Generated code whose tier is not known, as from a perf map.
};

// Returns the tier's name, such as "baseline".
std::string_view ToString(Tier tier);

// Lines and columns count from 1. Zero means unknown.
struct SourcePosition {
  uint32_t line = 0;
  uint32_t column = 0;

  auto operator<=>(const SourcePosition&) const = default;
};

struct SourceFunction {
  std::string name;
  std::string file;
  uint32_t line = 0;  // Where the function starts.

  bool operator==(const SourceFunction&) const = default;
};

// An index into Region::inlined_calls, or kNone for the region's own function.
enum class InlinedCallIndex : int32_t { kNone = -1 };

// A call whose callee was compiled into the region.
struct InlinedCall {
  SourceFunction callee;
  SourcePosition call_site;                           // A position in the caller.
  InlinedCallIndex caller = InlinedCallIndex::kNone;  // Must come earlier in the list.
};

// Gives the source position of the code from `start` up to the next row.
struct PositionRow {
  CodeOffset start;
  SourcePosition position;
  InlinedCallIndex inlined_call = InlinedCallIndex::kNone;
};

inline constexpr size_t kLongestRegionName = size_t{1} << 20;

// What a VM says about one piece of code or bytecode. Only the range is required.
struct Region {
  AddressRange range;
  SourceFunction function;
  Tier tier = Tier::kBaseline;
  UnwindTable rules;
  std::vector<PositionRow> positions;  // In ascending order of offset.
  std::vector<InlinedCall> inlined_calls;
  // Set this for code that is entered by on-stack replacement. A frame of such code continues the
  // activation of the nearest InterpretedFrame beneath it. A walk that meets the frame leaves that
  // record out, so that the function does not show twice.
  bool replaces_interpreted_frame = false;
};

// One source-level frame at a place in a region. With inlining, a place has several.
struct SourceFrame {
  SourceFunction function;
  SourcePosition position;

  bool operator==(const SourceFrame&) const = default;
};

}  // namespace vmp
