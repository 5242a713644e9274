#include "codemap/layouts.h"
#include "codemap/machine/decoder_aarch64.h"
#include "vm_profiler/images/elf/linker_stubs.h"

namespace vmp::internal {

// These sections are straight runs of code, each from an entry to a jump or a return. All that they
// do to the stack is to push and pop pairs of registers.
UnwindTable RulesForLinkerStubs(std::string_view /*section_name*/, std::span<const uint8_t> code) {
  using Kind = aarch64::Decoded::Kind;
  UnwindTableBuilder builder;
  UnwindRule rule = layouts::AtEntry();
  size_t offset = 0;
  for (; offset + aarch64::kInstructionSize <= code.size(); offset += aarch64::kInstructionSize) {
    const aarch64::Decoded in = aarch64::Decode(aarch64::WordAt(&code[offset]));
    const int32_t popped = in.base == Register::kSp ? in.added_to_base : 0;
    if (in.kind == Kind::kInvalid || (in.Writes(Register::kSp) && popped == 0) ||
        popped > rule.cfa.offset)
      break;
    rule.provenance = Provenance::kInferred;
    builder.Add(static_cast<CodeOffset>(offset), rule);

    rule.cfa.offset -= popped;
    rule.return_address_signed |= in.kind == Kind::kSign;
    if (popped < 0 && in.first == Register::kX29)
      rule = rule.With(Register::kX29, Location::AtCfa(-rule.cfa.offset));
    if (popped < 0 && in.second == Register::kX30)
      rule.return_address = Location::AtCfa(kWordSize - rule.cfa.offset);
    if (popped > 0 && rule.cfa.offset == 0) {
      rule = rule.With(Register::kX29, Location::Unchanged());
      rule.return_address = layouts::AtEntry().return_address;
    }
    if (in.kind == Kind::kJump || in.kind == Kind::kReturn) rule = layouts::AtEntry();
  }
  if (offset < code.size()) builder.AddGap(static_cast<CodeOffset>(offset));
  Result<UnwindTable> rules = builder.Build();
  return rules.ok() ? std::move(rules).value() : UnwindTable();
}

// These are GNU ld's and lld's names, for erratum 843419 of the Cortex-A53.
bool IsVeneer(std::string_view symbol_name) {
  return symbol_name.starts_with("e843419@") || symbol_name.starts_with("__CortexA53843419_");
}

std::optional<Address> OriginOfVeneer(Address veneer, std::span<const uint8_t> code) {
  if (code.size() != kVeneerSize) return std::nullopt;
  const aarch64::Decoded jump = aarch64::Decode(aarch64::WordAt(&code[aarch64::kInstructionSize]));
  if (jump.kind != aarch64::Decoded::Kind::kJump || jump.base) return std::nullopt;
  return veneer + jump.offset;
}

}  // namespace vmp::internal
