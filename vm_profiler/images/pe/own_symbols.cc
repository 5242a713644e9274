#include "vm_profiler/images/pe/own_symbols.h"

#include <algorithm>
#include <cstring>

namespace vmp::internal {

OwnSymbols::OwnSymbols(const PeImage& image) {
  if (const PeCode* code = image.code()) {
    for (const auto& [start, name] : code->Exports())
      symbols_.push_back({start, std::string(name)});
    ReadCoffTable(image.file());
  }
  // Of aliases, the first is the best known: an export, and the first of those in the alphabet.
  std::ranges::stable_sort(symbols_, {}, &Symbol::start);
  const auto aliases = std::ranges::unique(symbols_, {}, &Symbol::start);
  symbols_.erase(aliases.begin(), aliases.end());
}

// A name of over eight characters is in a table of strings, which follows the symbols.
void OwnSymbols::ReadCoffTable(const HeldFile& file) {
  const std::optional<PeHeaders> headers = PeHeaders::Read(file, Address());
  if (!headers) return;
  const IMAGE_FILE_HEADER& coff = headers->nt.FileHeader;
  const std::span table =
      file.View(coff.PointerToSymbolTable, uint64_t{coff.NumberOfSymbols} * IMAGE_SIZEOF_SYMBOL);
  if (table.empty()) return;
  const uint64_t strings_at = coff.PointerToSymbolTable + table.size();
  const std::span strings = file.View(strings_at, file.size() - strings_at);

  IMAGE_SYMBOL entry{};
  for (size_t at = 0; at < table.size();
       at += size_t{IMAGE_SIZEOF_SYMBOL} * (1U + entry.NumberOfAuxSymbols)) {
    std::memcpy(&entry, &table[at], IMAGE_SIZEOF_SYMBOL);
    const auto section = static_cast<size_t>(entry.SectionNumber - 1);
    if (section >= headers->sections().size() ||
        (headers->sections()[section].Characteristics & IMAGE_SCN_MEM_EXECUTE) == 0)
      continue;
    const std::span<const uint8_t> room =
        entry.N.Name.Short != 0
            ? std::span<const uint8_t>(entry.N.ShortName)
            : strings.subspan(std::min<size_t>(entry.N.Name.Long, strings.size()));
    std::string name(room.begin(), std::ranges::find(room, 0));
    // The linker also marks each object file's part of a section, such as ".text$name".
    if (name.empty() || name[0] == '.') continue;
    symbols_.push_back(
        {Rva{headers->sections()[section].VirtualAddress} + entry.Value, std::move(name)});
  }
}

const OwnSymbols::Symbol* OwnSymbols::Before(Rva address) const {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &Symbol::start);
  return after != symbols_.begin() ? &after[-1] : nullptr;
}

}  // namespace vmp::internal
