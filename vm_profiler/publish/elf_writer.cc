#include "vm_profiler/publish/elf_writer.h"

#include <elf.h>

#include "codemap/eh_frame/export.h"
#include "vm_profiler/publish/dwarf_writer.h"

namespace vmp::internal {
namespace {

// Lays out an ELF file that has sections and no segments.
class ElfWriter {
 public:
  ElfWriter() {
    out_.Write<Elf64_Ehdr>({});
    names_.Text("");
  }

  // Returns the section's index.
  uint16_t Add(std::string_view name, Elf64_Shdr header, std::span<const uint8_t> contents = {}) {
    out_.PadWithZerosTo(kWordSize);
    header.sh_name = static_cast<uint32_t>(names_.size());
    header.sh_offset = out_.size();
    header.sh_addralign = 1;
    if (header.sh_type != SHT_NOBITS) header.sh_size = contents.size();
    out_.Bytes(contents);
    names_.Text(name);
    sections_.push_back(header);
    return static_cast<uint16_t>(sections_.size() - 1);
  }

  std::vector<uint8_t> Finish() && {
    constexpr std::string_view kNamesSection = ".shstrtab";
    const ByteWriter all_names = ByteWriter(names_).Text(kNamesSection);
    const uint16_t names_index = Add(kNamesSection, {.sh_type = SHT_STRTAB}, all_names.bytes());
    out_.PadWithZerosTo(kWordSize);
    const size_t headers_at = out_.size();
    out_.Patch<Elf64_Ehdr>(
        0, {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
            .e_type = ET_REL,
            .e_machine = kElfMachine,
            .e_version = EV_CURRENT,
            .e_shoff = headers_at,
            .e_ehsize = sizeof(Elf64_Ehdr),
            .e_shentsize = sizeof(Elf64_Shdr),
            .e_shnum = static_cast<uint16_t>(sections_.size()),
            .e_shstrndx = names_index});
    for (const Elf64_Shdr& section : sections_) out_.Write<Elf64_Shdr>(section);

    // A debugger may read a loaded section from its address, so that has to be where it really is.
    for (size_t i = 0; i < sections_.size(); ++i) {
      Elf64_Shdr section = sections_[i];
      if (section.sh_type != SHT_PROGBITS || (section.sh_flags & SHF_ALLOC) == 0) continue;
      section.sh_addr = Address::Of(&out_.bytes()[section.sh_offset]).value();
      out_.Patch<Elf64_Shdr>(headers_at + i * sizeof section, section);
    }
    return std::move(out_).Take();
  }

 private:
  ByteWriter out_;
  ByteWriter names_;
  std::vector<Elf64_Shdr> sections_ = {{}};
};

void AddSymbol(ElfWriter& elf, AddressRange code, std::string_view name) {
  const uint16_t text = elf.Add(".text", {.sh_type = SHT_NOBITS,
                                          .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                                          .sh_addr = code.start.value(),
                                          .sh_size = code.size});
  ByteWriter names;
  const uint16_t strings =
      elf.Add(".strtab", {.sh_type = SHT_STRTAB}, names.Text("").Text(name).bytes());
  ByteWriter symbols;
  symbols.Write<Elf64_Sym>({}).Write<Elf64_Sym>({.st_name = 1,
                                                 .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                                 .st_shndx = text,
                                                 .st_size = code.size});
  constexpr uint32_t kFirstGlobal = 1;
  elf.Add(".symtab",
          {.sh_type = SHT_SYMTAB,
           .sh_link = strings,
           .sh_info = kFirstGlobal,
           .sh_entsize = sizeof(Elf64_Sym)},
          symbols.bytes());
}

}  // namespace

Result<std::vector<uint8_t>> WriteElf(const Region& code) {
  const Result<std::vector<uint8_t>> eh_frame = ExportEhFrame(code.rules, code.range);
  if (!eh_frame.ok()) return eh_frame.error();
  const std::string name = code.function.name.empty() ? "(generated code)" : code.function.name;

  ElfWriter elf;
  AddSymbol(elf, code.range, name);
  elf.Add(".eh_frame", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC}, eh_frame.value());
  const DwarfSections dwarf = WriteDwarf(code, name);
  for (const auto& [section, contents] :
       {std::pair(".debug_abbrev", dwarf.abbrev.bytes()),
        std::pair(".debug_info", dwarf.info.bytes()), std::pair(".debug_line", dwarf.line.bytes()),
        std::pair(".debug_ranges", dwarf.ranges.bytes())}) {
    if (!contents.empty()) elf.Add(section, {.sh_type = SHT_PROGBITS}, contents);
  }
  return std::move(elf).Finish();
}

std::vector<uint8_t> WriteEmptyElf() { return ElfWriter().Finish(); }

}  // namespace vmp::internal
