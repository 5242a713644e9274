#include "codemap/eh_frame/indexed_eh_frame.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "codemap/eh_frame/cfi_program.h"
#include "codemap/eh_frame/dwarf_opcodes.h"
#include "codemap/internal/rule_validation.h"

namespace vmp::internal {
namespace {

struct IndexHeader {
  Address section_address;
  uint8_t count_encoding = 0;
  uint8_t table_encoding = 0;
};

IndexHeader ReadIndexHeader(ByteReader& index) {
  if (const auto version = index.Read<uint8_t>(); version != 1) index.Fail();
  const auto pointer_encoding = index.Read<uint8_t>();
  IndexHeader header;
  header.count_encoding = index.Read<uint8_t>();
  header.table_encoding = index.Read<uint8_t>();
  header.section_address = ReadEncodedPointer(index, pointer_encoding);
  return header;
}

}  // namespace

std::optional<Address> IndexedEhFrame::SectionAddress(PlacedBytes index) {
  ByteReader reader(index.bytes, index.address);
  const IndexHeader header = ReadIndexHeader(reader);
  return reader.failed() ? std::nullopt : std::optional(header.section_address);
}

std::optional<IndexedEhFrame> IndexedEhFrame::Open(PlacedBytes index, PlacedBytes section) {
  ByteReader reader(index.bytes, index.address);
  const IndexHeader header = ReadIndexHeader(reader);
  const uint64_t count = ReadEncodedPointer(reader, header.count_encoding).value();
  const std::span<const uint8_t> table =
      reader.Bytes(std::min<uint64_t>(count, UINT32_MAX) * sizeof(Entry));
  // An offset in the section has to fit an ExpressionId.
  if (reader.failed() || header.table_encoding != (dw_eh_pe::kDatarel | dw_eh_pe::kSdata4) ||
      section.bytes.size() > INT32_MAX)
    return std::nullopt;
  return IndexedEhFrame(table, index.address, section);
}

IndexedEhFrame::Entry IndexedEhFrame::EntryAt(size_t index) const {
  Entry entry{};
  std::memcpy(&entry, &table_[index * sizeof entry], sizeof entry);
  return entry;
}

bool IndexedEhFrame::Find(Address address, Fde& fde, AddressRange& extent) const {
  size_t next = 0;  // The first function that starts after the address.
  for (size_t high = size(); next < high;) {
    const size_t middle = std::midpoint(next, high);
    if (FunctionAt(middle) <= address) {
      next = middle + 1;
    } else {
      high = middle;
    }
  }
  const Address next_start = next < size() ? FunctionAt(next) : Address(UINTPTR_MAX);
  Address gap_start = next > 0 ? FunctionAt(next - 1) : Address();

  // An empty function may share its start with the one that is wanted.
  const Address start = gap_start;
  for (size_t after = next; after > 0 && FunctionAt(after - 1) == start; --after) {
    const size_t i = after - 1;
    if (!ReadFdeAt(ByteReader(section_.bytes, section_.address), FdeOffsetAt(i), fde) ||
        fde.code.start != start)
      continue;
    if (fde.code.Contains(address)) {
      extent = {start, std::min(fde.code.end(), next_start) - start};
      return true;
    }
    gap_start = std::max(gap_start, fde.code.end());
  }
  extent = {gap_start, next_start - gap_start};
  return false;
}

bool ReadRuleIn(const PlacedBytes& section, const Fde& fde, Address address, LooseRule& out) {
  out.expressions = {.unwind_data = section.bytes};
  return SeekCfiRule(fde, section.address, address, out.rule) &&
         !ValidateRule(out.rule, section.bytes.size());
}

PlacedBytes IndexedEhFrame::TrimmedSection() const {
  size_t last_fde = 0;
  for (size_t i = 0; i < size(); ++i) last_fde = std::max(last_fde, FdeOffsetAt(i));
  ByteReader reader(section_.bytes);
  reader.Seek(last_fde);
  reader.Bytes(reader.Read<uint32_t>());
  if (reader.failed()) return section_;
  return {section_.bytes.first(reader.position()), section_.address};
}

}  // namespace vmp::internal
