#include "vm_profiler/images/elf/elf_sections.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <set>

namespace vmp::internal {
namespace {

template <typename Entry>
std::vector<Entry> AsArrayOf(std::span<const uint8_t> bytes) {
  std::vector<Entry> entries(bytes.size() / sizeof(Entry));
  std::copy_n(bytes.begin(), entries.size() * sizeof(Entry),
              reinterpret_cast<uint8_t*>(entries.data()));
  return entries;
}

}  // namespace

SymbolTable::SymbolTable(std::span<const uint8_t> entry_bytes, std::span<const uint8_t> name_bytes)
    : entries(AsArrayOf<Elf64_Sym>(entry_bytes)), names(name_bytes.begin(), name_bytes.end()) {}

SymbolTable CopyLoadedSymbols(Target& target, const LoadedImage& image) {
  std::map<Elf64_Sxword, uint64_t> values;
  for (const Elf64_Dyn& entry :
       AsArrayOf<Elf64_Dyn>(target.CopyFromImage(image, image.dynamic_section)))
    values.emplace(entry.d_tag, entry.d_un.d_val);
  // Some loaders add the bias to these addresses, and some do not.
  const auto address_of = [&](Elf64_Sxword tag) {
    const Address value(values[tag]);
    return value < image.bias ? image.bias + value.value() : value;
  };
  // The table's size is not recorded, but linkers put one of these others right after it.
  const Address start = address_of(DT_SYMTAB);
  Address end(UINTPTR_MAX);
  for (const Elf64_Sxword tag :
       {DT_STRTAB, DT_HASH, DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED}) {
    if (address_of(tag) > start) end = std::min(end, address_of(tag));
  }
  return {target.CopyFromImage(image, {start, end - start}),
          target.CopyFromImage(image, {address_of(DT_STRTAB), values[DT_STRSZ]})};
}

ElfSections::ElfSections(const HeldFile& file) : file_(file) {
  const auto elf = ReadValue<Elf64_Ehdr>(file, Address());
  if (!elf || std::memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0 ||
      elf->e_shentsize != sizeof(Elf64_Shdr))
    return;
  headers_ = AsArrayOf<Elf64_Shdr>(file.Copy(elf->e_shoff, elf->e_shnum * sizeof(Elf64_Shdr)));
  if (elf->e_shstrndx >= headers_.size()) return;
  const std::vector<uint8_t> names = Copy(&headers_[elf->e_shstrndx]);
  names_.assign(names.begin(), names.end());
}

std::string_view ElfSections::NameOf(const Elf64_Shdr& section) const {
  return section.sh_name < names_.size() ? &names_[section.sh_name] : "";
}

const Elf64_Shdr* ElfSections::Find(std::string_view name) const {
  const auto found = std::ranges::find_if(headers_, [&](const Elf64_Shdr& section) {
    return section.sh_type != SHT_NOBITS && section.sh_size > 0 && NameOf(section) == name;
  });
  return found != headers_.end() ? &*found : nullptr;
}

const Elf64_Shdr* ElfSections::FindDebug(std::string_view kind) const {
  const Elf64_Shdr* plain = Find(std::string(".debug_").append(kind));
  return plain != nullptr ? plain : Find(std::string(".zdebug_").append(kind));
}

std::vector<uint8_t> ElfSections::Copy(const Elf64_Shdr* section) const {
  if (section == nullptr || section->sh_type == SHT_NOBITS) return {};
  return file_.Copy(section->sh_offset, section->sh_size);
}

SymbolTable ElfSections::CopySymbols(std::string_view name, size_t most_bytes) const {
  const Elf64_Shdr* table = Find(name);
  if (table == nullptr || table->sh_link >= headers_.size()) return {};
  const Elf64_Shdr& names = headers_[table->sh_link];
  if (table->sh_size > most_bytes || names.sh_size > most_bytes - table->sh_size) return {};
  return {Copy(table), Copy(&names)};
}

// The tables of a large program take tens of megabytes, so they are read a piece at a time.
std::optional<Elf64_Sym> ElfSections::FindSymbol(std::string_view table_name, std::string_view name,
                                                 int type) const {
  constexpr size_t kPieceSize = 2048 * sizeof(Elf64_Sym);
  const Elf64_Shdr* table = Find(table_name);
  if (table == nullptr || table->sh_link >= headers_.size()) return std::nullopt;
  const Elf64_Shdr& names = headers_[table->sh_link];
  if (table->sh_size > file_.size() || names.sh_size > file_.size()) return std::nullopt;
  const auto piece_of = [this](const Elf64_Shdr& section, size_t at, size_t size) {
    return file_.Copy(section.sh_offset + at, std::min(size, section.sh_size - at));
  };

  // A linker may store a name as the end of a longer one, so any place that has it counts.
  const std::string wanted = std::string(name) + '\0';
  const std::boyer_moore_horspool_searcher searcher(wanted.begin(), wanted.end());
  std::set<size_t> name_offsets;
  for (size_t at = 0; at < names.sh_size; at += kPieceSize) {
    const std::vector<uint8_t> piece = piece_of(names, at, kPieceSize + name.size());
    const std::string_view text(reinterpret_cast<const char*>(piece.data()), piece.size());
    for (const char* next = text.begin();
         (next = std::search(next, text.end(), searcher)) != text.end(); ++next)
      name_offsets.insert(at + static_cast<size_t>(next - text.begin()));
  }
  for (size_t at = 0; at < table->sh_size && !name_offsets.empty(); at += kPieceSize) {
    for (const Elf64_Sym& symbol : AsArrayOf<Elf64_Sym>(piece_of(*table, at, kPieceSize))) {
      if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == type &&
          name_offsets.contains(symbol.st_name))
        return symbol;
    }
  }
  return std::nullopt;
}

}  // namespace vmp::internal
