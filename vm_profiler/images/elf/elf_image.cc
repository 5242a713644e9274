#include "vm_profiler/images/elf/elf_image.h"

#include <algorithm>

#include "codemap/eh_frame/function.h"
#include "codemap/layouts.h"
#include "vm_profiler/base/own_work_code.h"
#include "vm_profiler/images/elf/bare_vdso.h"
#include "vm_profiler/images/elf/debug_file.h"
#include "vm_profiler/images/elf/elf_tools.h"
#include "vm_profiler/images/elf/linker_stubs.h"
#include "vm_profiler/target/local_target.h"
#include "vm_profiler/target/process_linux.h"

namespace vmp::internal {
namespace {

// A plugin's file is often rewritten in place once it is unloaded. So its unwind data and symbols
// are copied unless they are larger than this, in which case the copy would delay a profile's
// start.
constexpr size_t kLargestCopiedUnwindData = size_t{64} << 10;
constexpr size_t kLargestSpareSymbols = size_t{256} << 10;
// Only tables up to this size are searched for the functions that need a correction.
constexpr size_t kLargestSearchedSymbols = size_t{4} << 20;

AddressRange Intersection(AddressRange a, AddressRange b) {
  const Address start = std::max(a.start, b.start);
  return {start, std::max(start, std::min(a.end(), b.end())) - start};
}

const PlacedRules* FindAround(Address address, std::span<const PlacedRules> all) {
  const auto found = std::ranges::find_if(
      all, [address](const PlacedRules& placed) { return placed.range.Contains(address); });
  return found != all.end() ? &*found : nullptr;
}

// Not inlined, so that reading a function's rule needs no stack for a second rule.
[[gnu::noinline]] bool ReadPlacedRule(const PlacedRules& placed, Address address, LooseRule& out) {
  const auto rule = placed.rules.RuleAt(static_cast<CodeOffset>(address - placed.range.start));
  if (rule) out = {*rule};
  return rule.has_value();
}

// Empty if the section is compressed in a way that cannot be undone.
std::vector<uint8_t> CopyAndInflate(const ElfSections& sections, const Elf64_Shdr& section) {
  constexpr size_t kBestRatio = 1032;  // Of any zlib stream.
  std::vector<uint8_t> stored = sections.Copy(&section);
  const bool is_gnu_style = sections.NameOf(section).starts_with(".zdebug");
  if (!is_gnu_style && (section.sh_flags & SHF_COMPRESSED) == 0) return stored;
  ByteReader reader(stored);
  Elf64_Chdr header{.ch_type = ELFCOMPRESS_ZLIB};
  if (is_gnu_style) {
    reader.Seek(std::string_view("ZLIB").size());
    header.ch_size = __builtin_bswap64(reader.Read<uint64_t>());
  } else {
    header = reader.Read<Elf64_Chdr>();
  }
  if (&kElfTools == nullptr || header.ch_type != ELFCOMPRESS_ZLIB ||
      header.ch_size / kBestRatio > stored.size())
    return {};
  std::vector<uint8_t> contents(header.ch_size);
  if (!kElfTools.inflate(std::span(stored).subspan(reader.position()), contents)) contents.clear();
  return contents;
}

}  // namespace

ElfImage::ElfImage(Target& target, LoadedImage image, const ElfImage* same_file)
    : Image(std::move(image)) {
  const ElfSections sections(file());
  debug_link_ = sections.Copy(sections.Find(".gnu_debuglink"));
  sections.Find(".eh_frame") != nullptr ? ReadEhFrame(sections) : CopyEhFrameFromMemory(target);
  if (const Elf64_Shdr* section = sections.Find(kOwnWorkSection))
    own_work_ = {loaded().bias + section->sh_addr, section->sh_size};
  if (same_file == nullptr || !same_file->debug_frame_copy_.empty()) ReadDebugFrame(sections);
  if (same_file != nullptr) {
    TakeFindingsOf(*same_file);
    return;
  }
  AddRulesThatUnwindDataLacks(sections);

  if (sections.all().empty()) {
    spare_symbols_ = std::make_shared<const SymbolTable>(CopyLoadedSymbols(target, loaded()));
    return;
  }
  SymbolTable symbols = sections.CopySymbols(".symtab", kLargestSearchedSymbols);
  if (symbols.entries.empty()) symbols = sections.CopySymbols(".dynsym", kLargestSearchedSymbols);
  AddCorrections(sections, symbols);
  AddVeneers(sections, symbols);
  if (file().is_copy()) return;
  const bool is_small =
      symbols.entries.size() * sizeof(Elf64_Sym) + symbols.names.size() <= kLargestSpareSymbols;
  spare_symbols_ = std::make_shared<const SymbolTable>(
      is_small ? std::move(symbols) : sections.CopySymbols(".dynsym", kLargestSpareSymbols));
}

void ElfImage::TakeFindingsOf(const ElfImage& same_file) {
  corrections_ = same_file.corrections_;
  stubs_ = same_file.stubs_;
  for (std::vector<PlacedRules>* all : {&corrections_, &stubs_}) {
    for (PlacedRules& placed : *all)
      placed.range.start = loaded().bias + (placed.range.start - same_file.loaded().bias);
  }
  spare_symbols_ = same_file.spare_symbols_;
  problems_ = same_file.problems_;
}

void ElfImage::ReadEhFrame(const ElfSections& sections) {
  const Elf64_Shdr& section = *sections.Find(".eh_frame");
  const Elf64_Shdr* const index = sections.Find(".eh_frame_hdr");
  const Address address = loaded().bias + section.sh_addr;
  if (index != nullptr) {
    PlacedBytes index_bytes{file().View(index->sh_offset, index->sh_size),
                            loaded().bias + index->sh_addr};
    PlacedBytes bytes{file().View(section.sh_offset, section.sh_size), address};
    if (!file().is_copy() && section.sh_size <= kLargestCopiedUnwindData) {
      index_bytes.bytes = index_copy_ = sections.Copy(index);
      bytes.bytes = eh_frame_copy_ = sections.Copy(&section);
    }
    if (CanReadEhFrame()) indexed_eh_frame_ = IndexedEhFrame::Open(index_bytes, bytes);
  }
  if (indexed_eh_frame_) return;
  eh_frame_copy_ = sections.Copy(&section);
  unindexed_eh_frame_ = FdeIndex({eh_frame_copy_, address}, ReadFdes(eh_frame_copy_, address).fdes);
}

// A loaded image does not say where its .eh_frame ends, so this copies the rest of the segment.
void ElfImage::CopyEhFrameFromMemory(Target& target) {
  index_copy_ = target.CopyFromImage(loaded(), loaded().unwind_index);
  const PlacedBytes index{index_copy_, loaded().unwind_index.start};
  const Address address = IndexedEhFrame::SectionAddress(index).value_or(Address());
  for (const AddressRange segment : loaded().readable_segments) {
    if (segment.Contains(address))
      eh_frame_copy_ = target.CopyFromImage(loaded(), {address, segment.end() - address});
  }
  indexed_eh_frame_ = IndexedEhFrame::Open(index, {eh_frame_copy_, address});
  if (indexed_eh_frame_)
    indexed_eh_frame_ = IndexedEhFrame::Open(index, indexed_eh_frame_->TrimmedSection());
}

void ElfImage::ReadDebugFrame(const ElfSections& sections) {
  const bool has_its_own = sections.FindDebug("frame") != nullptr;
  const DebugFile separate =
      has_its_own ? DebugFile() : FindDebugFile(loaded(), debug_link_, "frame");
  const ElfSections holder = has_its_own ? sections : ElfSections(separate.file);
  const Elf64_Shdr* const section = holder.FindDebug("frame");
  if (section == nullptr) return;

  debug_frame_copy_ = CopyAndInflate(holder, *section);
  FdeList list = ReadDebugFrameFdes(debug_frame_copy_, loaded().bias);
  if (debug_frame_copy_.empty() || !list.unreadable.empty()) {
    problems_.insert("the .debug_frame of " + loaded().path +
                     " is damaged, or compressed other than by zlib, so some stacks may end there");
  }
  // What .eh_frame covers is left out, so that no two functions overlap.
  std::erase_if(list.fdes, [this](const Fde& fde) {
    Fde other;
    AddressRange gap;
    return FindFunction(fde.code.start, other, gap) != nullptr || gap.end() < fde.code.end();
  });
  debug_frame_ = FdeIndex({debug_frame_copy_, Address()}, std::move(list.fdes));
}

void ElfImage::AddCorrections(const ElfSections& sections, const SymbolTable& symbols) {
  if (&kElfTools == nullptr) return;
  for (const Elf64_Sym& symbol : symbols.entries) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
        symbol.st_shndx >= sections.all().size() ||
        !kElfTools.needs_correction(symbols.NameOf(symbol)))
      continue;
    const Address start = loaded().bias + symbol.st_value;
    Fde fde;
    AddressRange extent;
    if (FindFunction(start, fde, extent) == nullptr || fde.code.start != start ||
        extent != fde.code || fde.code.size > UINT16_MAX ||
        FindAround(start, corrections_) != nullptr)
      continue;
    const Elf64_Shdr& text = sections.all()[symbol.st_shndx];
    const std::vector<uint8_t> code =
        file().Copy(text.sh_offset + symbol.st_value - text.sh_addr, fde.code.size);
    const Result<UnwindTable> rules = ImportFunction(fde);
    if (!rules.ok()) continue;
    if (auto corrected = kElfTools.correct(symbols.NameOf(symbol), code, rules.value()))
      corrections_.push_back({fde.code, std::move(*corrected)});
  }
}

// A veneer runs in the frame of the function that its instruction came from, so it has the rules of
// that instruction and of the next.
void ElfImage::AddVeneers(const ElfSections& sections, const SymbolTable& symbols) {
  for (const Elf64_Sym& symbol : symbols.entries) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx >= sections.all().size() ||
        !IsVeneer(symbols.NameOf(symbol)))
      continue;
    const Address start = loaded().bias + symbol.st_value;
    const Elf64_Shdr& text = sections.all()[symbol.st_shndx];
    const std::optional<Address> origin = OriginOfVeneer(
        start, file().Copy(text.sh_offset + symbol.st_value - text.sh_addr, kVeneerSize));
    Fde fde;
    AddressRange extent;
    if (!origin || FindFunction(*origin, fde, extent) == nullptr || fde.code.size > UINT32_MAX ||
        FindAround(start, stubs_) != nullptr)
      continue;
    const auto offset = static_cast<CodeOffset>(*origin - fde.code.start);
    if (const Result<UnwindTable> rules = ImportFunction(fde); rules.ok())
      stubs_.push_back({{start, kVeneerSize}, rules->Slice(offset, kVeneerSize)});
  }
}

void ElfImage::AddRulesThatUnwindDataLacks(const ElfSections& sections) {
  if (loaded().loader_entry.size > 0) {
    UnwindRule root = layouts::Outermost();
    root.provenance = Provenance::kInferred;
    stubs_.push_back({loaded().loader_entry, UnwindTableBuilder().Add({}, root).Build().value()});
  }
  for (const Elf64_Shdr& section : sections.all()) {
    const std::string_view name = sections.NameOf(section);
    const AddressRange range{loaded().bias + section.sh_addr, section.sh_size};
    if (!HoldsLinkerStubs(name) || ExtentAround(section.sh_addr).is_function) continue;
    UnwindTable rules = RulesForLinkerStubs(name, sections.Copy(&section));
    if (rules.row_count() > 0) stubs_.push_back({range, std::move(rules)});
  }
  if (loaded().path_to_open.empty() && sections.Find(".eh_frame") == nullptr) {
    if (const auto inferred = RulesForBareVdso(sections, loaded().bias))
      stubs_.push_back(*inferred);
  }
}

const PlacedBytes* ElfImage::FindFunction(Address address, Fde& fde, AddressRange& extent) const {
  if (indexed_eh_frame_ && CanReadEhFrame()) {
    if (indexed_eh_frame_->Find(address, fde, extent)) return &indexed_eh_frame_->section();
  } else if (unindexed_eh_frame_.Find(address, fde, extent)) {
    return &unindexed_eh_frame_.section();
  }
  const AddressRange gap = extent;
  if (debug_frame_.Find(address, fde, extent)) return &debug_frame_.section();
  extent = Intersection(extent, gap);
  return nullptr;
}

ElfImage::Extent ElfImage::ExtentAround(uint64_t file_address) const {
  Fde fde;
  AddressRange extent;
  const bool is_function = FindFunction(loaded().bias + file_address, fde, extent) != nullptr;
  return {std::max(extent.start, loaded().bias) - loaded().bias, is_function};
}

UnwindTable ElfImage::ImportAllRules() const {
  FdeList functions;
  std::vector<uint8_t> copy;  // The import takes too long to read a mapped file in place.
  if (indexed_eh_frame_) {
    const auto& [bytes, address] = indexed_eh_frame_->section();
    copy.resize(bytes.size());
    if (TryCopyMemory(Address::Of(bytes.data()), copy) && CanReadEhFrame())
      functions = ReadFdes(copy, address);
  }
  for (const FdeIndex* index : {&unindexed_eh_frame_, &debug_frame_})
    functions.fdes.insert(functions.fdes.end(), index->fdes().begin(), index->fdes().end());
  std::erase_if(functions.fdes, [this](const Fde& fde) {
    return FindAround(fde.code.start, corrections_) != nullptr;
  });
  std::vector<PlacedRules> others = stubs_;
  others.insert(others.end(), corrections_.begin(), corrections_.end());
  const Result<ImportedRules> imported =
      ImportFunctions(std::move(functions), loaded().code, others);
  return imported.ok() ? imported->rules : UnwindTable();
}

RulePart ElfImage::ImportPartAround(CodeOffset offset) const {
  const Address address = loaded().code.start + Raw(offset);
  if (const PlacedRules* corrected = FindAround(address, corrections_))
    return PartOf(*corrected, corrected->range);
  Fde fde;
  AddressRange extent;
  if (FindFunction(address, fde, extent) != nullptr) {
    const bool fits_table = fde.code.size <= UINT32_MAX;
    const Result<UnwindTable> rules = fits_table ? ImportFunction(fde) : UnwindTable();
    return PartOf({fde.code, rules.ok() ? rules.value() : UnwindTable()}, extent);
  }
  // With its unwind data gone, a larger part could overlap one that was imported earlier.
  if (!CanReadEhFrame()) return {offset, 1};
  // The address is between two functions. The part is a stub there, or what the stubs leave over.
  for (const PlacedRules& stub : stubs_) {
    if (stub.range.Contains(address)) return PartOf(stub, extent);
    const Address end = stub.range.end();
    const AddressRange above{end, Address(UINTPTR_MAX) - end};
    const AddressRange below{Address(), stub.range.start.value()};
    extent = Intersection(extent, above.Contains(address) ? above : below);
  }
  return PartOf({extent}, extent);
}

// Cuts `placed` down to what lies in `extent` and in the image's code.
RulePart ElfImage::PartOf(const PlacedRules& placed, AddressRange extent) const {
  const AddressRange range = Intersection(Intersection(placed.range, extent), loaded().code);
  const auto skipped = static_cast<CodeOffset>(range.start - placed.range.start);
  return {static_cast<CodeOffset>(range.start - loaded().code.start), range.size,
          range == placed.range ? placed.rules : placed.rules.Slice(skipped, range.size)};
}

bool ElfImage::ReadRule(CodeOffset offset, LooseRule& out) const {
  const Address address = loaded().code.start + Raw(offset);
  if (const PlacedRules* corrected = FindAround(address, corrections_))
    return ReadPlacedRule(*corrected, address, out);
  Fde fde;
  AddressRange extent;
  if (const PlacedBytes* section = FindFunction(address, fde, extent))
    return ReadRuleIn(*section, fde, address, out);
  const PlacedRules* stub = FindAround(address, stubs_);
  return stub != nullptr && ReadPlacedRule(*stub, address, out);
}

std::shared_ptr<const Image> OpenImage(Target& target, LoadedImage loaded) {
  if (loaded.file == nullptr) target.FindFile(loaded);
  std::shared_ptr<const Image>* const first = target.FirstImageOf(*loaded.file);
  const auto* same_file = first != nullptr ? static_cast<const ElfImage*>(first->get()) : nullptr;
  auto image = std::make_shared<const ElfImage>(target, std::move(loaded), same_file);
  // What is known of a file with no sections came from the memory of a process, which may be gone.
  if (first != nullptr && same_file == nullptr && !ElfSections(image->file()).all().empty())
    *first = image;
  return image;
}

std::shared_ptr<const Image> OpenImageFile(const std::string& path,
                                           const std::vector<uint8_t>& build_id) {
  LocalTarget own_process;
  // The vDSO is the same in every process.
  std::shared_ptr<const HeldFile> file = path == kVdsoName ? own_process.CopyVdso() : nullptr;
  if (Result<HeldFile> opened = HeldFile::Open(path); file == nullptr && opened.ok())
    file = std::make_shared<const HeldFile>(std::move(opened).value());
  if (file == nullptr || BuildIdOf(*file) != build_id) file = std::make_shared<const HeldFile>();

  const std::vector<Elf64_Phdr> headers = ReadProgramHeaders(*file, Address());
  LoadedImage image = DescribeImageInFile({.program_headers = headers}, *file);
  image.readable_segments.clear();  // None of it is in our memory.
  image.path = image.path_to_open = path;
  image.build_id = build_id;
  image.file = std::move(file);
  return OpenImage(own_process, std::move(image));
}

AddressRange FindSectionInMemory(const LoadedImage& image, std::string_view name) {
  const ElfSections sections(*image.file);
  const Elf64_Shdr* section = sections.Find(name);
  return section != nullptr ? AddressRange{image.bias + section->sh_addr, section->sh_size}
                            : AddressRange();
}

std::optional<Address> FindSymbolInMemory(const LoadedImage& image, std::string_view name,
                                          SymbolKind kind) {
  const int type = kind == SymbolKind::kFunction ? STT_FUNC : STT_OBJECT;
  const ElfSections sections(*image.file);
  for (const char* table : {".dynsym", ".symtab"}) {
    if (const std::optional<Elf64_Sym> symbol = sections.FindSymbol(table, name, type))
      return image.bias + symbol->st_value;
  }
  return std::nullopt;
}

}  // namespace vmp::internal
