#include <elf.h>

#include <algorithm>
#include <cstring>

#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "vm_profiler/native/elf_sections.h"
#include "vm_profiler/platform/bare_vdso.h"

namespace vmp::internal {

std::optional<PlacedRules> RulesForBareVdso(std::span<const uint8_t> file, Address bias) {
  const std::vector<ElfSection> sections = ReadElfSections(file);
  const auto text = std::ranges::find(sections, ".text", &ElfSection::name);
  const auto symbols = std::ranges::find(sections, ".dynsym", &ElfSection::name);
  if (text == sections.end() || symbols == sections.end()) return std::nullopt;

  InferOptions options;
  for (auto rest = symbols->contents; rest.size() >= sizeof(Elf64_Sym);
       rest = rest.subspan(sizeof(Elf64_Sym))) {
    Elf64_Sym symbol;
    std::memcpy(&symbol, rest.data(), sizeof symbol);
    const uint64_t offset = symbol.st_value - text->file_address;
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && offset < text->contents.size())
      options.entries.push_back({static_cast<CodeOffset>(offset), layouts::AtEntry()});
  }
  const AddressRange code{bias + text->file_address, text->contents.size()};
  const Result<InferredRules> inferred = InferRules(text->contents, code.start, options);
  return inferred.ok() ? std::optional(PlacedRules{code, inferred->rules}) : std::nullopt;
}

}  // namespace vmp::internal
