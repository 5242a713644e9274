#include "vm_profiler/native/symbolizer.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <tuple>

#include "vm_profiler/native/debug_info.h"

namespace vmp::internal {
namespace {

namespace fs = std::filesystem;

int OpenMappedFile(Dwfl_Module*, void** user_data, const char* path, Dwarf_Addr, char** file_name,
                   Elf** elf) {
  const std::span<uint8_t> bytes = static_cast<const Mapping*>(*user_data)->bytes();
  *file_name = strdup(path);
  *elf = elf_memory(reinterpret_cast<char*>(bytes.data()), bytes.size());
  return -1;  // No descriptor.
}

// By build id, and then by .gnu_debuglink in the places that GDB tries. Unlike
// dwfl_standard_find_debuginfo, this never asks a debuginfod server.
int OpenDebugFile(Dwfl_Module* module, void** user_data, const char* path, Dwarf_Addr base,
                  const char* file_name, const char* link, GElf_Word link_crc,
                  char** debug_file_name) {
  const int by_build_id = dwfl_build_id_find_debuginfo(module, user_data, path, base, file_name,
                                                       link, link_crc, debug_file_name);
  if (by_build_id >= 0 || link == nullptr) return by_build_id;

  std::error_code ignored;
  const fs::path directory = fs::weakly_canonical(path, ignored).parent_path();
  for (const fs::path& place :
       {directory, directory / ".debug", "/usr/lib/debug" / directory.relative_path()}) {
    const fs::path candidate = place / link;
    const Result<Mapping> file = Mapping::OfFile(candidate);
    if (!file.ok() || crc32_z(0, file->bytes().data(), file->bytes().size()) != link_crc) continue;
    *debug_file_name = strdup(candidate.c_str());
    return open(candidate.c_str(), O_RDONLY | O_CLOEXEC);
  }
  return -1;
}

constexpr Dwfl_Callbacks kCallbacks{.find_elf = OpenMappedFile, .find_debuginfo = OpenDebugFile};

}  // namespace

Symbolizer::Symbolizer(std::string path, std::shared_ptr<const Mapping> file)
    : path_(std::move(path)), file_(std::move(file)) {
  if (file_ == nullptr || file_->bytes().empty()) return;
  session_ = dwfl_begin(&kCallbacks);
  Dwfl_Module* module =
      session_ != nullptr ? dwfl_report_module(session_, path_.c_str(), 0, UINT64_MAX) : nullptr;
  if (module == nullptr) return;
  void** user_data = nullptr;
  dwfl_module_info(module, &user_data, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  *user_data = const_cast<Mapping*>(file_.get());
  dwfl_report_end(session_, nullptr, nullptr);
  ReadSymbols(module);
  Dwarf_Addr bias = 0;
  if (Dwarf* dwarf = dwfl_module_getdwarf(module, &bias))
    debug_info_ = std::make_unique<DebugInfo>(dwarf);
}

Symbolizer::~Symbolizer() { dwfl_end(session_); }

// libdw's own lookup scans the whole table for each address.
void Symbolizer::ReadSymbols(Dwfl_Module* module) {
  GElf_Addr bias = 0;
  if (dwfl_module_getelf(module, &bias) == nullptr) return;
  struct Candidate {
    Symbol symbol;
    std::tuple<bool, size_t, bool, size_t> rank;  // Of aliases, the lowest is the best known name.
  };
  std::vector<Candidate> candidates;
  for (int i = 0, count = dwfl_module_getsymtab(module); i < count; ++i) {
    GElf_Sym entry;
    GElf_Addr address = 0;
    GElf_Word section = SHN_UNDEF;
    const char* name =
        dwfl_module_getsym_info(module, i, &entry, &address, &section, nullptr, nullptr);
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
    return DisplayName(after[-1].name);
  }
  return std::string(FileName(path_)) + '+' + ToHex(file_address);
}

std::vector<SourceFrame> Symbolizer::Describe(uint64_t file_address) {
  std::vector<SourceFrame> frames =
      debug_info_ ? debug_info_->Describe(file_address) : std::vector<SourceFrame>();
  if (frames.empty()) frames.emplace_back();
  // The symbol is the better name: it is the public one, and has its scope even at -g1.
  frames[0].function.name = FunctionName(file_address);
  return frames;
}

}  // namespace vmp::internal
