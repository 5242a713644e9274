#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codemap/region.h"

namespace vmp::internal {

// Looks up lines and inlined calls in DWARF. Only one thread at a time may use it.
class DebugInfo {
 public:
  explicit DebugInfo(Dwarf* dwarf);

  // Returns the function at `address`, followed by those inlined into it. The result is empty if
  // the DWARF does not cover the address.
  std::vector<SourceFrame> Describe(uint64_t address);

  bool has_units() const { return has_units_; }
  // The first .dwo file that Describe has needed and not found. Empty if there is none.
  const std::string& missing_split_file() const { return missing_split_file_; }

 private:
  // Indexes DWARF entries by the addresses that they cover. libdw's own index needs .debug_aranges,
  // which Clang does not write.
  class EntryIndex {
   public:
    void Add(Dwarf_Die entry);
    std::optional<Dwarf_Die> Find(uint64_t address) const;

   private:
    std::map<uint64_t, std::pair<uint64_t, Dwarf_Die>> end_and_entry_by_start_;
  };

  static void AddFunctionsUnder(Dwarf_Die parent, EntryIndex& index);
  Dwarf_Die UnitWithFunctions(Dwarf_Die unit);

  bool has_units_ = false;
  std::string missing_split_file_;
  EntryIndex units_;
  std::map<const void*, EntryIndex> functions_by_unit_;  // Filled as units are needed.
};

}  // namespace vmp::internal
