// Reads a code map as other tools need it. They know nothing of aliases or arenas, so code appears
// at each address that it is mapped at, with its arena's rule wherever it has none of its own.
#pragma once

#include <map>
#include <vector>

#include "codemap/internal/registry.h"

namespace vmp::internal {

// Says whether two looks at a code map found the same thing.
struct CodeIdentity {
  bool operator==(const CodeIdentity&) const = default;

  AddressRange range;
  RegionId region = RegionId::kNone;
  Address original;  // Where that region starts, which for an alias is not `range.start`.
  RegionId arena = RegionId::kNone;  // Unless the region takes no rule from one.
};

struct GeneratedCode {
  CodeIdentity identity;
  Region region;
};

// One thread at a time.
class GeneratedCodeView {
 public:
  explicit GeneratedCodeView(Registry& registry) : registry_(registry) {}

  // All that overlaps the range, in ascending order.
  std::vector<GeneratedCode> In(AddressRange range);
  // The other addresses of the code in the range, by the aliases that In has met.
  std::vector<AddressRange> AliasesOf(AddressRange range);

 private:
  struct Alias {
    AddressRange range;
    Address original;
  };

  void AddAliased(const Alias& alias, AddressRange wanted, std::vector<GeneratedCode>& found);
  GeneratedCode WithArenaRule(RegionId id, Region region);

  Registry& registry_;
  std::map<RegionId, Alias> aliases_;
};

}  // namespace vmp::internal
