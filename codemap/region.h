#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "codemap/address.h"
#include "codemap/unwind_table.h"

namespace vmp {

// Names one registration in one code map. Never reused, and unchanged when the code moves.
enum class RegionId : uint64_t { kNone = 0 };

enum class Tier : uint8_t {
  kNative,       // Compiled ahead of time.
  kInterpreted,  // Not machine code: the region holds bytecode, which interpreted frames point at.
  kBaseline,
  kOptimized,
  kStub,  // Generated code that belongs to no script function: trampolines, adaptors, built-ins.
  kJit,   // Generated code whose tier is not known, as from a perf map.
};

// Such as "baseline".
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
  SourcePosition call_site;                           // In the caller.
  InlinedCallIndex caller = InlinedCallIndex::kNone;  // Must come earlier in the list.
};

// The source of the code from `start` up to the next row.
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
  // For on-stack replacement: a frame of this code carries on the activation of the nearest
  // InterpretedFrame beneath it, so a walk that meets it leaves that record out.
  bool replaces_interpreted_frame = false;
};

// One source-level frame of a place in a region.
struct SourceFrame {
  SourceFunction function;
  SourcePosition position;

  bool operator==(const SourceFrame&) const = default;
};

}  // namespace vmp
