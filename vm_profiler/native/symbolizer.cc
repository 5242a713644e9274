#include "vm_profiler/native/symbolizer.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <tuple>

namespace vmp::internal {
namespace {

int OpenMappedFile(Dwfl_Module*, void** user_data, const char*, Dwarf_Addr, char** file_name,
                   Elf** elf) {
  const auto& module = *static_cast<const Module*>(*user_data);
  *file_name = strdup(module.path.c_str());
  *elf =
      elf_memory(reinterpret_cast<char*>(module.file.bytes().data()), module.file.bytes().size());
  return -1;  // No descriptor.
}

// Unlike dwfl_standard_find_debuginfo, this never asks a debuginfod server.
constexpr Dwfl_Callbacks kCallbacks{.find_elf = OpenMappedFile,
                                    .find_debuginfo = dwfl_build_id_find_debuginfo};

// Drops a symbol version, and the suffix of a part or a clone such as ".cold" or ".isra.0".
std::string Demangle(std::string_view symbol) {
  std::string name(symbol.substr(0, symbol.find('@')));
  if (!name.starts_with("_Z")) {
    for (const char* suffix : {".cold", ".constprop.", ".isra.", ".part.", ".lto_priv."}) {
      name.resize(std::min(name.size(), name.find(suffix)));
    }
    return name;
  }
  const std::string mangled = name.substr(0, name.find('.'));
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), &std::free);
  return demangled ? demangled.get() : name;
}

}  // namespace

Symbolizer::Symbolizer(std::shared_ptr<const Module> module) : module_(std::move(module)) {
  if (module_->file.bytes().empty()) return;
  session_ = dwfl_begin(&kCallbacks);
  if (session_ == nullptr) return;
  file_ = dwfl_report_module(session_, module_->path.c_str(), 0, UINT64_MAX);
  if (file_ == nullptr) return;
  void** user_data = nullptr;
  dwfl_module_info(file_, &user_data, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  *user_data = const_cast<Module*>(module_.get());
  dwfl_report_end(session_, nullptr, nullptr);
  ReadSymbols();
}

Symbolizer::~Symbolizer() { dwfl_end(session_); }

// libdw's own lookup scans the whole table for each address.
void Symbolizer::ReadSymbols() {
  GElf_Addr bias = 0;
  if (dwfl_module_getelf(file_, &bias) == nullptr) return;
  struct Candidate {
    Symbol symbol;
    std::tuple<bool, size_t, bool, size_t> rank;  // Of aliases, the lowest is the best known name.
  };
  std::vector<Candidate> candidates;
  for (int i = 0, count = dwfl_module_getsymtab(file_); i < count; ++i) {
    GElf_Sym entry;
    GElf_Addr address = 0;
    GElf_Word section = SHN_UNDEF;
    const char* name =
        dwfl_module_getsym_info(file_, i, &entry, &address, &section, nullptr, nullptr);
    if (name == nullptr || *name == '\0' || section == SHN_UNDEF) continue;
    const int type = GELF_ST_TYPE(entry.st_info);
    if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) continue;
    if (entry.st_size == 0) continue;
    const bool is_local = GELF_ST_BIND(entry.st_info) == STB_LOCAL;
    candidates.push_back(
        {{address - bias, entry.st_size, name},
         {type == STT_NOTYPE, std::strspn(name, "_"), is_local, std::strlen(name)}});
  }
  std::ranges::sort(candidates, {}, [](const Candidate& candidate) {
    return std::pair(candidate.symbol.start, candidate.rank);
  });
  for (const Candidate& candidate : candidates) {
    if (symbols_.empty() || symbols_.back().start != candidate.symbol.start) {
      symbols_.push_back(candidate.symbol);
    }
  }
}

std::string Symbolizer::FunctionName(uint64_t file_address) const {
  const auto after = std::ranges::upper_bound(symbols_, file_address, {}, &Symbol::start);
  if (after != symbols_.begin() && file_address - after[-1].start < after[-1].size) {
    return Demangle(after[-1].name);
  }
  return std::string(module_->file_name()) + '+' + ToHex(file_address);
}

}  // namespace vmp::internal
