#pragma once

#include <set>

#include "codemap/eh_frame/fde_index.h"
#include "codemap/eh_frame/import.h"
#include "codemap/eh_frame/indexed_eh_frame.h"
#include "vm_profiler/images/elf/elf_sections.h"
#include "vm_profiler/images/image.h"

namespace vmp::internal {

// A rule comes from the first of these that covers its address: a correction of ours, .eh_frame,
// .debug_frame, and what we have inferred for code with no unwind data.
class ElfImage final : public Image {
 public:
  // `same_file` is an image of the same file at any address, to take findings from, or null.
  ElfImage(Target& target, LoadedImage image, const ElfImage* same_file = nullptr);

  UnwindTable ImportAllRules() const override;
  RulePart ImportPartAround(CodeOffset offset) const override;
  bool ReadRule(CodeOffset offset, LooseRule& out) const override;

  // The rest is for the symbolizer.
  struct Extent {
    uint64_t file_address = 0;  // Of its start.
    bool is_function = false;   // Otherwise it is what lies between two.
  };
  Extent ExtentAround(uint64_t file_address) const;
  // For when the file is gone, or has been rewritten. It may be empty.
  const SymbolTable& spare_symbols() const { return *spare_symbols_; }
  std::span<const uint8_t> debug_link() const { return debug_link_; }
  const std::set<std::string>& problems() const { return problems_; }

 private:
  void TakeFindingsOf(const ElfImage& same_file);
  void ReadEhFrame(const ElfSections& sections);
  void CopyEhFrameFromMemory(Target& target);
  void ReadDebugFrame(const ElfSections& sections);
  void AddCorrections(const ElfSections& sections, const SymbolTable& symbols);
  void AddVeneers(const ElfSections& sections, const SymbolTable& symbols);
  void AddRulesThatUnwindDataLacks(const ElfSections& sections);

  bool CanReadEhFrame() const { return !eh_frame_copy_.empty() || file().IsIntact(); }
  // Is as IndexedEhFrame::Find, but returns the section that holds the FDE, or null.
  // Async-signal-safe.
  const PlacedBytes* FindFunction(Address address, Fde& fde, AddressRange& extent) const;
  RulePart PartOf(const PlacedRules& placed, AddressRange extent) const;

  // These view the copies below, or if those are empty the file.
  std::optional<IndexedEhFrame> indexed_eh_frame_;
  FdeIndex unindexed_eh_frame_;
  FdeIndex debug_frame_;
  std::vector<uint8_t> index_copy_;
  std::vector<uint8_t> eh_frame_copy_;
  std::vector<uint8_t> debug_frame_copy_;

  // The rules in these use no expressions, and no two ranges overlap.
  std::vector<PlacedRules> corrections_;
  std::vector<PlacedRules> stubs_;

  std::shared_ptr<const SymbolTable> spare_symbols_ = std::make_shared<const SymbolTable>();
  std::vector<uint8_t> debug_link_;
  std::set<std::string> problems_;
};

}  // namespace vmp::internal
