// What happened in one burst, and what that says of the walks. It uses only the memory it is given.
#pragma once

#include <map>
#include <memory_resource>
#include <optional>
#include <vector>

#include "codemap/code_map.h"
#include "vm_profiler/profile/provenance.h"
#include "vm_profiler/verify/verdict.h"

namespace vmp::internal {

struct BurstTrace {
  // A part of one of the vectors below.
  struct Slice {
    uint32_t start = 0, size = 0;
  };

  struct Step {
    // What the instruction then did.
    enum class Event : uint8_t {
      kNone,
      kMovesStack,  // From another register or memory, as longjmp and tail calls do.
      kJump,
      kCall,
      kReturn,       // From a call in the burst.
      kOuterReturn,  // From one before it.
    };

    CodeLocation leaf;
    Slice walked;  // Return addresses, newest first.
    Slice called;  // Those of the burst's own calls that have not ended, newest first.
    bool reached_root = false;
    std::optional<CodeLocation> guessed_from;  // The first frame that had no rule.
    Event event = Event::kNone;
    Address returned_to;
  };

  explicit BurstTrace(std::pmr::memory_resource* memory)
      : steps(memory), walked(memory), walked_locations(memory), called(memory) {}

  std::pmr::vector<Step> steps;
  std::pmr::vector<Address> walked;
  std::pmr::vector<CodeLocation> walked_locations;  // In step with `walked`.
  std::pmr::vector<Address> called;
  ProvenanceCounts frames_by_provenance{};  // Over all of the steps.
};

struct BurstFinding {
  Verdict verdict;
  RegionId running;
  // The last frame that was right. Unset for exact steps.
  RegionId culprit = RegionId::kNone;
  CodeOffset offset{};

  auto operator<=>(const BurstFinding&) const = default;
};
using BurstFindings = std::pmr::map<BurstFinding, int64_t>;

// A step's true stack is the burst's own calls, then the places that later returns went to, and
// then frames that the burst never reached. For those, it believes what most of the walks agree on.
void JudgeBurst(const BurstTrace& trace, BurstFindings& findings);

}  // namespace vmp::internal
