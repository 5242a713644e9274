#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <tuple>

#include "vm_profiler/images/elf/corrections.h"
#include "vm_profiler/images/elf/debug_file.h"
#include "vm_profiler/images/elf/debug_info.h"
#include "vm_profiler/images/elf/display_name.h"
#include "vm_profiler/images/elf/elf_image.h"
#include "vm_profiler/images/elf/elf_tools.h"
#include "vm_profiler/images/elf/symbol_file.h"
#include "vm_profiler/images/symbols.h"

namespace vmp::internal {
namespace {

class Symbolizer final : public Symbols {
 public:
  Symbolizer(std::string path, std::shared_ptr<const ElfImage> image);

  std::string FunctionName(uint64_t file_address) const override;
  std::vector<SourceFrame> Describe(uint64_t file_address) override;
  Extent FunctionAround(uint64_t file_address) const override;
  std::optional<uint64_t> FileOffsetOf(uint64_t file_address) const override;
  const std::set<std::string>& problems() const override { return problems_; }

 private:
  struct Symbol {
    uint64_t start;
    uint64_t size;  // Hand-written code often leaves this zero.
    const char* name;
    std::tuple<bool, bool, size_t, bool, size_t> rank;  // Of aliases, the lowest is the best known.
  };

  void OpenFiles();
  void AddSymbol(const Elf64_Sym& entry, const char* name);
  void SortSymbols();
  void ReadDebugInfo(SymbolFile& file);
  const Symbol* FindSymbol(uint64_t file_address) const;

  const std::string path_;
  const std::shared_ptr<const ElfImage> image_;  // It may be null.
  std::unique_ptr<SymbolFile> own_file_;
  std::unique_ptr<SymbolFile> debug_file_;
  std::vector<Symbol> symbols_;  // In order of start, with one symbol for each start.
  // The end of each section of code, with its address less its offset in the file.
  std::map<uint64_t, uint64_t> section_ends_;
  std::unique_ptr<DebugInfo> debug_info_;
  std::set<std::string> problems_;
};

Symbolizer::Symbolizer(std::string path, std::shared_ptr<const ElfImage> image)
    : path_(std::move(path)), image_(std::move(image)) {
  if (image_ == nullptr) return;
  problems_ = image_->problems();
  OpenFiles();
  for (SymbolFile* file : {debug_file_.get(), own_file_.get()}) {
    if (file == nullptr) continue;
    file->ForEachSymbol(std::bind_front(&Symbolizer::AddSymbol, this));
    if (debug_info_ == nullptr && file->has_debug_info()) ReadDebugInfo(*file);
  }
  if (own_file_ == nullptr) {
    const SymbolTable& spare = image_->spare_symbols();
    for (const Elf64_Sym& entry : spare.entries) AddSymbol(entry, spare.NameOf(entry));
  }
  SortSymbols();
}

void Symbolizer::OpenFiles() {
  const LoadedImage& loaded = image_->loaded();
  const bool has_build_id = !loaded.build_id.empty();
  own_file_ = SymbolFile::Open(path_, image_->file(), has_build_id);
  if (own_file_ != nullptr) {
    const ElfSections sections(image_->file());
    for (const Elf64_Shdr& section : sections.all()) {
      if ((section.sh_flags & SHF_EXECINSTR) != 0)
        section_ends_[section.sh_addr + section.sh_size] = section.sh_addr - section.sh_offset;
    }
    if (own_file_->has_debug_info()) return;
  }

  const DebugFile separate = FindDebugFile(loaded, image_->debug_link());
  debug_file_ = SymbolFile::Open(separate.path, separate.file, has_build_id);
  if (debug_file_ != nullptr) return;
  if (!separate.path.empty())
    problems_.insert("the debug file " + separate.path +
                     " is not of the build that ran, so it was not used");
  const bool has_no_sections = image_->file().size() > 0 && image_->file().IsIntact() &&
                               ElfSections(image_->file()).all().empty();
  if (own_file_ == nullptr && !has_no_sections) {
    problems_.insert("names or lines were lost in " + path_ +
                     (image_->file().size() > 0 ? ", because its file was rewritten"
                                                : ", because its file is gone or cannot be read"));
  }
}

void Symbolizer::AddSymbol(const Elf64_Sym& entry, const char* name) {
  const int type = ELF64_ST_TYPE(entry.st_info);
  if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) return;
  if (*name == '\0' || entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS) return;
  // Assemblers and compilers leave marks of their own, such as "$x" and ".annobin_f".
  if (entry.st_size == 0 && (*name == '$' || *name == '.')) return;
  const bool is_local = ELF64_ST_BIND(entry.st_info) == STB_LOCAL;
  symbols_.push_back({entry.st_value,
                      entry.st_size,
                      name,
                      {entry.st_size == 0, type == STT_NOTYPE, std::strspn(name, "_"), is_local,
                       std::strlen(name)}});
}

// The symbols are sorted here because libdw's own lookup scans the whole table for each address.
void Symbolizer::SortSymbols() {
  std::ranges::sort(symbols_, {},
                    [](const Symbol& symbol) { return std::pair(symbol.start, symbol.rank); });
  std::vector<Symbol> kept;
  uint64_t covered_until = 0;
  for (const Symbol& symbol : symbols_) {
    const bool is_alias = !kept.empty() && kept.back().start == symbol.start;
    const bool is_label_in_function = symbol.size == 0 && symbol.start < covered_until;
    if (is_alias || is_label_in_function) continue;
    kept.push_back(symbol);
    covered_until = std::max(covered_until, symbol.start + symbol.size);
  }
  symbols_ = std::move(kept);
}

void Symbolizer::ReadDebugInfo(SymbolFile& file) {
  errno = 0;
  Dwarf* dwarf = file.ReadDebugInfo();
  if (dwarf == nullptr && errno == ENOMEM) {
    problems_.insert("there was no memory to read the debug data of " + path_);
    return;
  }
  if (dwarf != nullptr) debug_info_ = std::make_unique<DebugInfo>(dwarf);
  if (dwarf == nullptr || !debug_info_->has_units()) {
    problems_.insert("the debug data of " + path_ +
                     " is damaged, or in a form that this libdw cannot read, so it has no lines or "
                     "inlined calls");
  } else if (file.lacks_shared_debug_file(dwarf)) {
    problems_.insert(
        "the debug data of " + path_ +
        " needs a file that dwz made, which is missing, so some inlined calls have no name");
  }
}

const Symbolizer::Symbol* Symbolizer::FindSymbol(uint64_t file_address) const {
  const auto after = std::ranges::upper_bound(symbols_, file_address, {}, &Symbol::start);
  if (after == symbols_.begin()) return nullptr;
  const Symbol& symbol = after[-1];
  if (symbol.size != 0) return file_address - symbol.start < symbol.size ? &symbol : nullptr;
  // With no size, it goes on until the unwind data or the sections show that something else begins.
  const auto section_end = section_ends_.upper_bound(symbol.start);
  const bool is_in_same_section =
      section_end == section_ends_.end() || file_address < section_end->first;
  return is_in_same_section && image_->ExtentAround(file_address).file_address <= symbol.start
             ? &symbol
             : nullptr;
}

std::string Symbolizer::FunctionName(uint64_t file_address) const {
  if (const Symbol* symbol = FindSymbol(file_address)) return DisplayName(symbol->name);
  const ElfImage::Extent extent =
      image_ != nullptr ? image_->ExtentAround(file_address) : ElfImage::Extent();
  return std::string(FileName(path_)) + '+' +
         ToHex(extent.is_function ? extent.file_address : file_address);
}

Symbols::Extent Symbolizer::FunctionAround(uint64_t file_address) const {
  if (const Symbol* symbol = FindSymbol(file_address)) return {symbol->start, symbol->size};
  if (image_ == nullptr) return {file_address};
  const ElfImage::Extent extent = image_->ExtentAround(file_address);
  return {extent.is_function ? extent.file_address : file_address};
}

std::optional<uint64_t> Symbolizer::FileOffsetOf(uint64_t file_address) const {
  const auto section = section_ends_.upper_bound(file_address);
  if (section == section_ends_.end()) return std::nullopt;
  return file_address - section->second;
}

std::vector<SourceFrame> Symbolizer::Describe(uint64_t file_address) {
  std::vector<SourceFrame> frames;
  if (debug_info_ != nullptr) {
    frames = debug_info_->Describe(file_address);
    if (const std::string& missing = debug_info_->missing_split_file(); !missing.empty()) {
      problems_.insert("the split debug data of " + path_ +
                       " is missing, out of date or not in .dwo files, such as " + missing +
                       ", so some lines and inlined calls were lost");
    }
  }
  if (frames.empty()) frames.emplace_back();
  // The symbol is the better name: it is the public one, and has its scope even at -g1.
  std::string& name = frames[0].function.name;
  if (name.empty() || FindSymbol(file_address) != nullptr) name = FunctionName(file_address);
  return frames;
}

bool Inflate(std::span<const uint8_t> in, std::span<uint8_t> out) {
  uLongf size = out.size();
  return uncompress(out.data(), &size, in.data(), in.size()) == Z_OK && size == out.size();
}

}  // namespace

const ElfTools kElfTools = {Inflate, NeedsCorrection, CorrectRules};

std::unique_ptr<Symbols> OpenSymbols(std::string path, std::shared_ptr<const Image> image) {
  return std::make_unique<Symbolizer>(std::move(path),
                                      std::static_pointer_cast<const ElfImage>(std::move(image)));
}

}  // namespace vmp::internal
