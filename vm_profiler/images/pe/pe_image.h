#pragma once

#include "vm_profiler/images/image.h"
#include "vm_profiler/images/pe/pe_code.h"

namespace vmp::internal {

// A rule comes from the function table. Code that is not in the table should be a leaf, but
// hand-written code often is not, so the rules for that are inferred.
class PeImage final : public Image {
 public:
  PeImage(Target& target, LoadedImage image);

  UnwindTable ImportAllRules() const override;
  RulePart ImportPartAround(CodeOffset offset) const override;
  bool ReadRule(CodeOffset offset, LooseRule& out) const override;

  // Null if neither the file nor the loaded image could be read.
  const PeCode* code() const { return code_ && file().IsIntact() ? &*code_ : nullptr; }

 private:
  Rva RvaOf(CodeOffset offset) const { return static_cast<Rva>(FileAddress(offset)); }
  void CopyFromMemory(Target& target);
  UnwindTable RulesOf(const PeCode& code, const PeCode::Extent& extent) const;

  std::vector<uint8_t> copy_;  // Of the loaded image. It is empty unless the file is gone.
  std::optional<PeCode> code_;
};

}  // namespace vmp::internal
