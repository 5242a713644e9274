#include "vm_profiler/images/jit_object.h"

#include <elfutils/libdwfl.h>

#include <algorithm>
#include <map>
#include <memory>

#include "vm_profiler/images/elf/display_name.h"
#include "vm_profiler/images/elf/elf_sections.h"

namespace vmp::internal {
namespace {

int OpenBytes(Dwfl_Module*, void** user_data, const char*, Dwarf_Addr, char**, Elf** elf) {
  auto& bytes = *static_cast<std::vector<uint8_t>*>(*user_data);
  *elf = elf_memory(reinterpret_cast<char*>(bytes.data()), bytes.size());
  return -1;
}

int OpenNothing(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*, GElf_Word,
                char**) {
  return -1;
}

// The JIT has put each section's address in its header, so libdw asks only about the others.
int PlaceNowhere(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, GElf_Word,
                 const GElf_Shdr*, Dwarf_Addr* address) {
  *address = ~Dwarf_Addr{0};
  return 0;
}

constexpr Dwfl_Callbacks kCallbacks{OpenBytes, OpenNothing, PlaceNowhere};

using Functions = std::map<Address, Region>;

Functions ReadFunctions(const ElfSections& sections, bool is_relocatable) {
  Functions functions;
  const SymbolTable symbols = sections.CopySymbols(".symtab", SIZE_MAX);
  for (const Elf64_Sym& symbol : symbols.entries) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
        symbol.st_shndx >= sections.all().size())
      continue;
    const Address start(symbol.st_value +
                        (is_relocatable ? sections.all()[symbol.st_shndx].sh_addr : 0));
    functions[start] = {{start, symbol.st_size}, {DisplayName(symbols.NameOf(symbol))}, Tier::kJit};
  }
  return functions;
}

// A region has only one source file, so lines in any other are left out.
void AddLine(Dwarf_Line* row, Functions& functions) {
  Dwarf_Addr address = 0;
  int line = 0;
  bool is_end = false;
  const char* file = dwarf_linesrc(row, nullptr, nullptr);
  if (file == nullptr || dwarf_lineaddr(row, &address) != 0 || dwarf_lineno(row, &line) != 0 ||
      dwarf_lineendsequence(row, &is_end) != 0 || is_end)
    return;
  const auto next = functions.upper_bound(Address(address));
  if (next == functions.begin()) return;
  Region& region = std::prev(next)->second;
  if (!region.range.Contains(Address(address))) return;
  if (region.function.file.empty()) {
    region.function.file = file;
    region.function.line = static_cast<uint32_t>(line);
  }
  const auto offset = static_cast<CodeOffset>(Address(address) - region.range.start);
  while (!region.positions.empty() && region.positions.back().start >= offset)
    region.positions.pop_back();
  region.positions.push_back(
      {offset, {region.function.file == file ? static_cast<uint32_t>(line) : 0}});
}

// libdwfl applies the relocations of the debug sections.
void AddLines(std::vector<uint8_t>& bytes, Functions& functions) {
  const std::unique_ptr<Dwfl, decltype(&dwfl_end)> session(dwfl_begin(&kCallbacks), dwfl_end);
  Dwfl_Module* module = dwfl_report_module(session.get(), "jit", 0, UINT64_MAX);
  void** user_data = nullptr;
  if (module == nullptr) return;
  dwfl_module_info(module, &user_data, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  *user_data = &bytes;
  dwfl_report_end(session.get(), nullptr, nullptr);
  Dwarf_Addr bias = 0;
  Dwarf* dwarf = dwfl_module_getdwarf(module, &bias);
  Dwarf_Die unit;
  for (Dwarf_CU* last = nullptr;
       dwarf != nullptr &&
       dwarf_get_units(dwarf, last, &last, nullptr, nullptr, &unit, nullptr) == 0;) {
    Dwarf_Lines* rows = nullptr;
    size_t count = 0;
    if (dwarf_getsrclines(&unit, &rows, &count) != 0) continue;
    for (size_t i = 0; i < count; ++i) AddLine(dwarf_onesrcline(rows, i), functions);
  }
}

}  // namespace

JitObject ReadJitObject(std::vector<uint8_t> bytes) {
  const HeldFile file = HeldFile::CopyOf(bytes);
  const ElfSections sections(file);
  const auto header = ReadValue<Elf64_Ehdr>(file, Address());
  if (!header || sections.all().empty()) return {};

  JitObject object;
  if (const Elf64_Shdr* eh_frame = sections.Find(".eh_frame")) {
    if (eh_frame->sh_addr != 0)
      object.loaded_eh_frame = {Address(eh_frame->sh_addr), eh_frame->sh_size};
    object.eh_frame = sections.Copy(eh_frame);
  }
  Functions functions = ReadFunctions(sections, header->e_type == ET_REL);
  if (sections.FindDebug("line") != nullptr) AddLines(bytes, functions);
  for (auto& [start, region] : functions) object.functions.push_back(std::move(region));
  return object;
}

}  // namespace vmp::internal
