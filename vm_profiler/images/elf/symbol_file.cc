#include "vm_profiler/images/elf/symbol_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

namespace vmp::internal {
namespace {

// libdw uses the descriptor only to learn in which directory to look for .dwo files.
int OpenCopy(Dwfl_Module*, void** user_data, const char* path, Dwarf_Addr, char** file_name,
             Elf** elf) {
  const std::span<uint8_t> bytes = static_cast<const Mapping*>(*user_data)->bytes();
  *file_name = strdup(path);
  *elf = elf_memory(reinterpret_cast<char*>(bytes.data()), bytes.size());
  return *elf != nullptr ? open(path, O_PATH | O_CLOEXEC) : -1;
}

// FindDebugFile has looked already. libdw finds by itself a file that several debug files share.
int OpenNothing(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*, GElf_Word,
                char**) {
  return -1;
}

constexpr Dwfl_Callbacks kCallbacks{.find_elf = OpenCopy, .find_debuginfo = OpenNothing};

// Code, data and the places of variables are most of a file, and have no part in naming.
bool IsNeededForNames(const Elf64_Shdr& section, std::string_view name) {
  if (section.sh_type != SHT_PROGBITS)
    return section.sh_type != SHT_NOBITS && section.sh_type != SHT_RELA;
  if ((section.sh_flags & SHF_ALLOC) != 0) return false;
  return std::ranges::none_of(
      std::array{".debug_loc", ".debug_mac", ".debug_gnu_pub", ".gdb_index"},
      [name](const char* prefix) { return name.starts_with(prefix); });
}

// Each part lies at its own offset. The rest is zeros, which take no memory.
bool CopyWhatNamesNeed(const ElfSections& sections, std::span<uint8_t> copy) {
  const HeldFile& file = sections.file();
  const auto add = [&](uint64_t offset, uint64_t size) {
    return file.View(offset, size).empty() ||
           file.Read(Address(offset), copy.subspan(offset, size));
  };
  const auto elf = ReadValue<Elf64_Ehdr>(file, Address());
  if (!elf || !add(0, sizeof *elf) || !add(elf->e_phoff, elf->e_phnum * sizeof(Elf64_Phdr)) ||
      file.View(elf->e_shoff, sections.all().size_bytes()).empty())
    return false;
  std::vector headers(sections.all().begin(), sections.all().end());
  for (Elf64_Shdr& section : headers) {
    if (IsNeededForNames(section, sections.NameOf(section))) {
      if (!add(section.sh_offset, section.sh_size)) return false;
    } else if ((section.sh_flags & SHF_COMPRESSED) != 0) {
      section.sh_type = SHT_NOBITS;  // Otherwise libdw would inflate it.
    }
  }
  std::memcpy(&copy[elf->e_shoff], headers.data(), sections.all().size_bytes());
  return true;
}

}  // namespace

std::unique_ptr<SymbolFile> SymbolFile::Open(const std::string& path, const HeldFile& file,
                                             bool has_build_id) {
  const ElfSections sections(file);
  if (sections.all().empty()) return nullptr;
  Result<Mapping> copy = Mapping::Anonymous(file.size());
  if (!copy.ok()) throw std::bad_alloc();
  if (!CopyWhatNamesNeed(sections, copy->bytes()) || !file.IsIntact() ||
      (!has_build_id && !file.is_copy() && file.WasWrittenTo()))
    return nullptr;

  std::unique_ptr<SymbolFile> opened(new SymbolFile);
  opened->copy_ = std::move(copy).value();
  opened->has_debug_info_ = sections.FindDebug("info") != nullptr;
  opened->needs_shared_debug_file_ = sections.Find(".gnu_debugaltlink") != nullptr;
  opened->session_ = dwfl_begin(&kCallbacks);
  if (opened->session_ != nullptr)
    opened->module_ = dwfl_report_module(opened->session_, path.c_str(), 0, UINT64_MAX);
  if (opened->module_ == nullptr) throw std::bad_alloc();
  void** user_data = nullptr;
  dwfl_module_info(opened->module_, &user_data, nullptr, nullptr, nullptr, nullptr, nullptr,
                   nullptr);
  *user_data = &opened->copy_;
  dwfl_report_end(opened->session_, nullptr, nullptr);
  return opened;
}

void SymbolFile::ForEachSymbol(const std::function<void(const Elf64_Sym&, const char*)>& visit) {
  GElf_Addr bias = 0;
  if (dwfl_module_getelf(module_, &bias) == nullptr) return;
  for (int i = 0, count = dwfl_module_getsymtab(module_); i < count; ++i) {
    GElf_Sym entry;
    GElf_Addr address = 0;
    const char* name =
        dwfl_module_getsym_info(module_, i, &entry, &address, nullptr, nullptr, nullptr);
    if (name == nullptr) continue;
    entry.st_value = address - bias;
    visit(entry, name);
  }
}

Dwarf* SymbolFile::ReadDebugInfo() {
  Dwarf_Addr bias = 0;
  return has_debug_info_ ? dwfl_module_getdwarf(module_, &bias) : nullptr;
}

}  // namespace vmp::internal
