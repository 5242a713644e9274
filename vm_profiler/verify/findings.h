#pragma once

#include <map>
#include <memory_resource>
#include <string>
#include <vector>

#include "vm_profiler/profile/provenance.h"
#include "vm_profiler/verifier.h"
#include "vm_profiler/verify/instruction.h"

namespace vmp::internal {

// What the step handler notes, in its own memory, for a report that is written afterwards.
struct Findings {
  struct Place {
    Address address;
    CodeLocation location;
  };

  struct Fault {
    using allocator_type = std::pmr::polymorphic_allocator<>;
    explicit Fault(const allocator_type& memory)
        : problem(memory), expected(memory), actual(memory) {}

    uint64_t steps = 0;  // While this is zero, the rest is only a suspicion.
    Place culprit;
    Address instruction_address;
    InstructionBytes instruction;
    std::optional<UnwindRule> rule;
    std::pmr::string problem;
    std::pmr::vector<Place> expected;
    std::pmr::vector<Place> actual;
  };

  struct Code {
    using allocator_type = std::pmr::polymorphic_allocator<>;
    explicit Code(const allocator_type& memory) : bytes(memory), reached(memory) {}

    std::pmr::vector<uint8_t> bytes;  // Copied, since the code may be gone by the end.
    std::pmr::vector<bool> reached;   // By offset.
  };

  explicit Findings(std::pmr::memory_resource* memory) : faults(memory), code(memory) {}

  uint64_t steps = 0;
  ProvenanceCounts frames_by_provenance{};
  // By the culprit's region and offset, or its address if it is in none.
  std::pmr::map<std::pair<RegionId, uintptr_t>, Fault> faults;
  std::pmr::map<RegionId, Code> code;
  std::string_view stopped_early;
};

// `code` must still be able to describe every region in the findings.
VerifyReport MakeReport(const Findings& findings, const CodeMap& code);

}  // namespace vmp::internal
