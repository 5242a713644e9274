#include "vm_profiler/target/pe_headers_windows.h"

#include <algorithm>
#include <bit>

namespace vmp::internal {

std::optional<PeHeaders> PeHeaders::Read(const MemoryReader& memory, Address start) {
  const auto dos = ReadValue<IMAGE_DOS_HEADER>(memory, start);
  if (!dos || dos->e_magic != IMAGE_DOS_SIGNATURE) return std::nullopt;
  const auto nt = ReadValue<IMAGE_NT_HEADERS64>(memory, start + dos->e_lfanew);
  if (!nt || nt->Signature != IMAGE_NT_SIGNATURE ||
      nt->FileHeader.Machine != IMAGE_FILE_MACHINE_AMD64)
    return std::nullopt;

  PeHeaders headers{*nt};
  const size_t count = nt->FileHeader.NumberOfSections;
  const Address table = start + dos->e_lfanew + offsetof(IMAGE_NT_HEADERS64, OptionalHeader) +
                        nt->FileHeader.SizeOfOptionalHeader;
  if (count > headers.section_room.size() ||
      !memory.Read(table, {reinterpret_cast<uint8_t*>(headers.section_room.data()),
                           count * sizeof(IMAGE_SECTION_HEADER)}))
    return std::nullopt;
  return headers;
}

AddressRange PeHeaders::CodeAt(Address base) const {
  uint64_t low = UINT32_MAX;
  uint64_t high = 0;
  for (const IMAGE_SECTION_HEADER& section : sections()) {
    if ((section.Characteristics & IMAGE_SCN_MEM_EXECUTE) == 0) continue;
    low = std::min<uint64_t>(low, section.VirtualAddress);
    high = std::max(high, uint64_t{section.VirtualAddress} + section.Misc.VirtualSize);
  }
  high = std::min<uint64_t>(high, nt.OptionalHeader.SizeOfImage);
  return low < high ? AddressRange{base + low, high - low} : AddressRange();
}

std::vector<uint8_t> PeHeaders::BuildId() const {
  std::vector<uint8_t> id;
  for (const DWORD part :
       {nt.FileHeader.TimeDateStamp, nt.OptionalHeader.SizeOfImage, nt.OptionalHeader.CheckSum}) {
    for (const int shift : {24, 16, 8, 0}) id.push_back(static_cast<uint8_t>(part >> shift));
  }
  return id;
}

}  // namespace vmp::internal
