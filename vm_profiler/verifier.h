// Checks the walker, and so a VM's rules, at every instruction that a function executes.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codemap/code_map.h"
#include "vm_profiler/walk.h"

namespace vmp {

struct VerifyOptions {
  enum class Unwinder : uint8_t {
    kRules,           // Walk.
    kFramePointers,   // The plain chain of frame pointers, for comparison.
    kRulesOnCopy,     // CopyStack, and then WalkCopy.
    kRulesOrTracing,  // As a profile does: where there is no rule, it follows the instructions.
  };

  // Null stands for the process's code map. Any other map needs a NativeModules.
  const CodeMap* code_map = nullptr;
  Unwinder unwinder = Unwinder::kRules;
  // After this many, the function runs on at full speed.
  uint64_t max_steps = UINT64_MAX;
  // Of a deeper stack, this many frames are checked.
  size_t max_depth = kDefaultMaxDepth;
  // A further test of each walk by rules, such as of its script frames. It returns what is wrong,
  // in text that lasts until the next call, or nothing. It runs in a signal handler between any two
  // instructions, so it must not call malloc or take a lock.
  std::function<std::string_view(std::span<const Frame>, const WalkResult&)> check_walk;
};

// Wrong walks that have one cause.
struct Mismatch {
  // The last frame that was right. It is this frame's rule that failed.
  CodeLocation location;
  std::string place;  // Such as "fib+0x1c".
  std::string disassembly;
  std::optional<UnwindRule> rule;
  std::string problem;
  // From one of the walks: the instruction and then the return addresses, as places.
  std::vector<std::string> expected;
  std::vector<std::string> actual;
  uint64_t steps = 0;
};

struct RegionCoverage {
  struct Instruction {
    CodeOffset offset;
    size_t size;
    std::string disassembly;
  };

  RegionId region = RegionId::kNone;
  std::string name;
  Tier tier = Tier::kStub;
  size_t reached_count = 0;
  std::vector<Instruction> never_reached;
};

struct VerifyReport {
  // So that a test can say EXPECT_TRUE(report.exact()) << report.
  bool exact() const { return steps > 0 && exact_steps == steps; }

  uint64_t steps = 0;
  uint64_t exact_steps = 0;
  std::vector<Mismatch> mismatches;  // Most steps first.
  // All generated code that ran, or is still registered, oldest first.
  std::vector<RegionCoverage> coverage;
  std::string stopped_early;  // Why stepping ended before the function did, if so.
  // How many frames, over all steps, were left by each kind of rule. Index it by Provenance.
  std::array<uint64_t, Raw(Provenance::kNone)> frames_by_provenance{};
};

// Its last line is "exact at X of Y instructions".
std::ostream& operator<<(std::ostream& out, const VerifyReport& report);

// Single-steps `function` on the calling thread, at some microseconds a step. At each step it
// compares a walk with a shadow stack of the calls and returns that really executed. A walk that is
// incomplete counts as wrong.
//
// It owns SIGTRAP meanwhile, so it does not work under a debugger, and one runs at a time. The
// function must leave by returning or throwing. Stepping stops before a system call that it could
// harm: one that starts a thread or a program, or blocks SIGTRAP.
Result<VerifyReport> Verify(const std::function<void()>& function,
                            const VerifyOptions& options = {});

// Runs `function` at full speed and unchecked, such as a compiler that the verified code calls. It
// must come back on the stack that it began on. Outside Verify, this is a plain call.
void RunUnverified(const std::function<void()>& function);

}  // namespace vmp
