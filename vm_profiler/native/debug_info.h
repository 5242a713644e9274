#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codemap/region.h"

namespace vmp::internal {

// Demangles a symbol, and drops its version and the suffix of a part or a clone, such as ".cold".
std::string DisplayName(std::string_view symbol);

// Lines and inlined calls from DWARF. One thread at a time.
class DebugInfo {
 public:
  explicit DebugInfo(Dwarf* dwarf);

  // The function at `address` and then those inlined into it, or nothing.
  std::vector<SourceFrame> Describe(uint64_t address);

 private:
  // Entries by the addresses that they cover. libdw's own index needs .debug_aranges, which Clang
  // does not write.
  class EntryIndex {
   public:
    void Add(Dwarf_Die entry);
    std::optional<Dwarf_Die> Find(uint64_t address) const;

   private:
    std::map<uint64_t, std::pair<uint64_t, Dwarf_Die>> end_and_entry_by_start_;
  };

  static void AddFunctionsUnder(Dwarf_Die parent, EntryIndex& index);

  EntryIndex units_;
  std::map<const void*, EntryIndex> functions_by_unit_;  // Filled as units are needed.
};

}  // namespace vmp::internal
