#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "vm_profiler/images/elf/bare_vdso.h"

namespace vmp::internal {

std::optional<PlacedRules> RulesForBareVdso(const ElfSections& sections, Address bias) {
  const Elf64_Shdr* text = sections.Find(".text");
  const SymbolTable symbols = sections.CopySymbols(".dynsym", SIZE_MAX);
  if (text == nullptr || symbols.entries.empty()) return std::nullopt;

  InferOptions options;
  for (const Elf64_Sym& symbol : symbols.entries) {
    const uint64_t offset = symbol.st_value - text->sh_addr;
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && offset < text->sh_size)
      options.entries.push_back({static_cast<CodeOffset>(offset), layouts::AtEntry()});
  }
  const AddressRange code{bias + text->sh_addr, text->sh_size};
  const Result<InferredRules> inferred = InferRules(sections.Copy(text), code.start, options);
  return inferred.ok() ? std::optional(PlacedRules{code, inferred->rules}) : std::nullopt;
}

}  // namespace vmp::internal
