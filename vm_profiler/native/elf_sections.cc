#include "vm_profiler/native/elf_sections.h"

#include <elf.h>

#include <cstring>

#include "codemap/eh_frame/byte_reader.h"

namespace vmp::internal {
namespace {

// Empty if the range is not within the file.
std::span<const uint8_t> Slice(std::span<const uint8_t> file, uint64_t offset, uint64_t size) {
  ByteReader reader(file);
  reader.Seek(offset);
  return reader.Bytes(size);
}

// All zero if the header is not within the file.
template <typename Header>
Header ReadHeader(std::span<const uint8_t> file, uint64_t offset) {
  ByteReader reader(file);
  reader.Seek(offset);
  return reader.Read<Header>();
}

}  // namespace

std::vector<ElfSection> ReadElfSections(std::span<const uint8_t> file) {
  const auto elf = ReadHeader<Elf64_Ehdr>(file, 0);
  if (std::memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0) return {};
  const auto section_header = [&](size_t index) {
    return ReadHeader<Elf64_Shdr>(file, elf.e_shoff + index * elf.e_shentsize);
  };
  const Elf64_Shdr names_header = section_header(elf.e_shstrndx);
  const auto name_bytes = Slice(file, names_header.sh_offset, names_header.sh_size);
  const std::string_view names(reinterpret_cast<const char*>(name_bytes.data()), name_bytes.size());

  std::vector<ElfSection> sections;
  for (size_t i = 0; i < elf.e_shnum; ++i) {
    const Elf64_Shdr header = section_header(i);
    const auto contents = Slice(file, header.sh_offset, header.sh_size);
    if (header.sh_type == SHT_NOBITS || contents.empty() || header.sh_name >= names.size())
      continue;
    const std::string_view name = names.substr(header.sh_name);
    sections.push_back({name.substr(0, name.find('\0')), header.sh_addr, header.sh_addralign,
                        header.sh_type == SHT_NOTE, contents});
  }
  return sections;
}

}  // namespace vmp::internal
