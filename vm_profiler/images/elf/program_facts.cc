#include "vm_profiler/images/program_facts.h"

#include <gelf.h>

#include <memory>

#include "vm_profiler/images/elf/elf_sections.h"

namespace vmp::internal {

std::optional<ProgramFacts> ReadProgramFacts(std::span<uint8_t> file) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(
      elf_memory(reinterpret_cast<char*>(file.data()), file.size()), elf_end);
  GElf_Ehdr header;
  if (gelf_getehdr(elf.get(), &header) == nullptr) return std::nullopt;
  ProgramFacts facts{{header.e_ident[EI_CLASS], header.e_machine}};
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i)
    facts.has_loader |= segment.p_type == PT_INTERP;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr about;
    if (gelf_getshdr(section, &about) == nullptr || about.sh_type != SHT_DYNAMIC) continue;
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(elf_getdata(section, nullptr), i, &entry) != nullptr; ++i) {
      if (entry.d_tag != DT_NEEDED) continue;
      if (const char* name = elf_strptr(elf.get(), about.sh_link, entry.d_un.d_val))
        facts.libraries.emplace_back(name);
    }
  }
  return facts;
}

bool HasSection(const HeldFile& file, std::string_view name) {
  return ElfSections(file).Find(name) != nullptr;
}

}  // namespace vmp::internal
