#include <elf.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "codemap/eh_frame/indexed_eh_frame.h"
#include "vm_profiler/backtrace/mapped_images.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/memory_map_linux.h"

namespace vmp::internal {
namespace {

// Returns nothing unless all of it lies in `bytes`.
template <typename Item>
std::span<const Item> ArrayIn(std::span<const uint8_t> bytes, uint64_t offset, uint64_t count) {
  if (offset > bytes.size() || count > (bytes.size() - offset) / sizeof(Item) ||
      offset % alignof(Item) != 0)
    return {};
  return {reinterpret_cast<const Item*>(bytes.data() + offset), count};
}

// A mapping of a file that has since been cut short would fault.
std::span<const uint8_t> ReadablePart(AddressRange range) {
  return {range.start.As<const uint8_t>(), ReadableSize(range)};
}

const Elf64_Ehdr* ElfHeaderOf(std::span<const uint8_t> file) {
  const std::span header = ArrayIn<Elf64_Ehdr>(file, 0, 1);
  return !header.empty() && std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) == 0 ? header.data()
                                                                                 : nullptr;
}

bool IsCode(const Elf64_Phdr& segment) {
  return segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0;
}

std::optional<IndexedEhFrame> OpenEhFrame(std::span<const Elf64_Phdr> segments, Address bias) {
  const auto header = std::ranges::find(segments, PT_GNU_EH_FRAME, &Elf64_Phdr::p_type);
  if (header == segments.end()) return std::nullopt;
  const Address index_at = bias + header->p_vaddr;
  const PlacedBytes index{ReadablePart({index_at, header->p_filesz}), index_at};
  const std::optional<Address> section = IndexedEhFrame::SectionAddress(index);
  for (const Elf64_Phdr& segment : segments) {
    const AddressRange loaded{bias + segment.p_vaddr, segment.p_filesz};
    if (section && segment.p_type == PT_LOAD && loaded.Contains(*section))
      return IndexedEhFrame::Open(index,
                                  {ReadablePart({*section, loaded.end() - *section}), *section});
  }
  return std::nullopt;
}

// Of the names of one function, such as `raise` and `gsignal`, the one that is not weak is best
// known.
std::string_view FindSymbolIn(std::span<const Elf64_Sym> symbols, std::string_view names,
                              uint64_t file_address) {
  std::string_view found;
  for (const Elf64_Sym& symbol : symbols) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
        file_address - symbol.st_value >= symbol.st_size || symbol.st_name >= names.size())
      continue;
    found = {names.data() + symbol.st_name,
             strnlen(names.data() + symbol.st_name, names.size() - symbol.st_name)};
    if (ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL) break;
  }
  return found;
}

class MappedElf final : public MappedImage {
 public:
  // `header` is where the start of its file is mapped, and `file_offset` is that of `address`.
  // Returns false unless it is an ELF file that has code there.
  bool Open(std::string_view path, AddressRange header, Address address, uint64_t file_offset);

  std::string_view path() const override { return path_.data(); }
  AddressRange code() const override { return code_; }
  uint64_t FileAddress(Address address) const override { return address - bias_; }

  bool ReadRule(Address address, LooseRule& out) const override;
  std::string_view FindSymbol(Address address) override;

 private:
  std::span<const uint8_t> File();

  std::array<char, PATH_MAX> path_;  // It ends in NUL.
  AddressRange header_;
  Address bias_;
  AddressRange code_;
  std::optional<IndexedEhFrame> eh_frame_;
  std::optional<Mapping> file_;  // None until a symbol is needed.
};

class MappedElfs final : public MappedImages {
 public:
  MappedImage* Find(Address address) override;
  bool IsNotExecutable(Address address) override;
  bool is_blind() const override { return is_blind_; }

 private:
  // One mapping that was looked up. Deep recursion then does not read the list for each frame.
  struct Known {
    AddressRange mapping;
    bool is_executable = false;
    bool is_image = false;
    MappedElf image;
  };

  Known& KnownAt(Address address);
  void LookUp(Address address, Known& out);

  std::array<Known, 32> known_;
  size_t next_to_replace_ = 0;
  bool is_blind_ = false;
  std::array<char, PATH_MAX + 128> line_;
};

bool MappedElf::Open(std::string_view path, AddressRange header, Address address,
                     uint64_t file_offset) {
  path_[path.copy(path_.data(), path_.size() - 1)] = '\0';
  header_ = header;
  code_ = {};
  file_.reset();
  const std::span first_page =
      ReadablePart({header.start, std::min(header.size, kSmallestPageSize)});
  const Elf64_Ehdr* const elf = ElfHeaderOf(first_page);
  if (elf == nullptr) return false;
  const std::span segments = ArrayIn<Elf64_Phdr>(first_page, elf->e_phoff, elf->e_phnum);
  const auto holder = std::ranges::find_if(segments, [file_offset](const Elf64_Phdr& segment) {
    return IsCode(segment) && file_offset - segment.p_offset < segment.p_filesz;
  });
  if (holder == segments.end()) return false;

  bias_ = address - (file_offset - holder->p_offset + holder->p_vaddr);
  code_.start = bias_ + std::ranges::find_if(segments, IsCode)->p_vaddr;
  for (const Elf64_Phdr& segment : segments) {
    if (IsCode(segment)) code_.size = bias_ + segment.p_vaddr + segment.p_memsz - code_.start;
  }
  eh_frame_ = OpenEhFrame(segments, bias_);
  return true;
}

bool MappedElf::ReadRule(Address address, LooseRule& out) const {
  Fde fde;
  AddressRange function;
  return eh_frame_ && eh_frame_->Find(address, fde, function) &&
         ReadRuleIn(eh_frame_->section(), fde, address, out);
}

// The first page holds the build id, and so shows whether the path still leads to the same build.
std::span<const uint8_t> MappedElf::File() {
  if (path() == "[vdso]") return ReadablePart(header_);
  if (!file_) {
    file_ = Mapping::TryFile(path_.data());
    const size_t compared = std::min(file_->bytes().size(), kSmallestPageSize);
    if (!std::ranges::equal(file_->bytes().first(compared),
                            ReadablePart({header_.start, compared})))
      file_.emplace();
  }
  return file_->bytes();
}

std::string_view MappedElf::FindSymbol(Address address) {
  const std::span<const uint8_t> file = File();
  const Elf64_Ehdr* const elf = ElfHeaderOf(file);
  if (elf == nullptr) return {};
  const std::span sections = ArrayIn<Elf64_Shdr>(file, elf->e_shoff, elf->e_shnum);
  for (const Elf64_Word type : std::array<Elf64_Word, 2>{SHT_SYMTAB, SHT_DYNSYM}) {
    const auto table = std::ranges::find(sections, type, &Elf64_Shdr::sh_type);
    if (table == sections.end() || table->sh_link >= sections.size()) continue;
    const Elf64_Shdr& strings = sections[table->sh_link];
    const std::span names = ArrayIn<char>(file, strings.sh_offset, strings.sh_size);
    const std::string_view found =
        FindSymbolIn(ArrayIn<Elf64_Sym>(file, table->sh_offset, table->sh_size / sizeof(Elf64_Sym)),
                     {names.data(), names.size()}, FileAddress(address));
    if (!found.empty()) return found;
  }
  return {};
}

MappedImage* MappedElfs::Find(Address address) {
  Known& known = KnownAt(address);
  return known.is_image && known.image.code().Contains(address) ? &known.image : nullptr;
}

bool MappedElfs::IsNotExecutable(Address address) {
  return !KnownAt(address).is_executable && !is_blind_;
}

MappedElfs::Known& MappedElfs::KnownAt(Address address) {
  auto* known = std::ranges::find_if(
      known_, [address](const Known& entry) { return entry.mapping.Contains(address); });
  if (known == known_.end()) {
    known = &known_[next_to_replace_++ % known_.size()];
    LookUp(address, *known);
  }
  return *known;
}

void MappedElfs::LookUp(Address address, Known& out) {
  out.mapping = {address, 1};
  out.is_executable = out.is_image = false;
  if (is_blind_) return;
  is_blind_ = true;
  // An image's header is mapped before its code, or together with it.
  MappedRange header;
  ForEachMappedRange(kOwnMemoryMap, line_, [&](const MappedRange& mapped) {
    is_blind_ = false;
    if (mapped.file_offset == 0 && mapped.is_readable && !mapped.path.empty()) header = mapped;
    if (!mapped.range.Contains(address)) return mapped.range.end() <= address;
    out.mapping = mapped.range;
    out.is_executable = mapped.is_executable;
    out.is_image = mapped.is_executable && !mapped.path.empty() && header.inode == mapped.inode &&
                   out.image.Open(mapped.path, header.range, address,
                                  mapped.file_offset + (address - mapped.range.start));
    return false;
  });
}

}  // namespace

void WithMappedImages(void (*use)(MappedImages&, void* argument), void* argument) {
  MappedElfs images;
  use(images, argument);
}

}  // namespace vmp::internal
