#include "vm_profiler/images/pe/pe_code.h"

#include <algorithm>

#include "codemap/layouts.h"
#include "codemap/pdata/import.h"
#include "codemap/pdata/prologue.h"

namespace vmp::internal {

template <typename Element>
std::span<const Element> PeCode::ArrayAt(uint32_t at, size_t count) const {
  const std::span<const uint8_t> bytes = View(Rva{at}, count * sizeof(Element));
  if (Address::Of(bytes.data()).value() % alignof(Element) != 0) return {};
  return {reinterpret_cast<const Element*>(bytes.data()), bytes.size() / sizeof(Element)};
}

std::string_view PeCode::TextAt(uint32_t at) const {
  for (size_t most = 4096; most > 0; most = most * 3 / 4) {
    const std::span<const char> room = ArrayAt<char>(at, most);
    if (!room.empty()) return {room.data(), std::to_address(std::ranges::find(room, '\0'))};
  }
  return {};
}

// `visit` is given each named export's address, and where its name is.
void PeCode::ForEachExport(const auto& visit) const {
  const IMAGE_DATA_DIRECTORY place = headers_.directory(IMAGE_DIRECTORY_ENTRY_EXPORT);
  for (const auto& directory : ArrayAt<IMAGE_EXPORT_DIRECTORY>(place.VirtualAddress, 1)) {
    const auto addresses = ArrayAt<Rva>(directory.AddressOfFunctions, directory.NumberOfFunctions);
    const auto names = ArrayAt<uint32_t>(directory.AddressOfNames, directory.NumberOfNames);
    const auto indices = ArrayAt<uint16_t>(directory.AddressOfNameOrdinals, names.size());
    for (size_t i = 0; i < indices.size(); ++i) {
      if (indices[i] < addresses.size()) visit(addresses[indices[i]], names[i]);
    }
  }
}

PeCode::PeCode(const PeHeaders& headers, std::span<const uint8_t> bytes, Layout layout)
    : headers_(headers), bytes_(bytes), layout_(layout) {
  const IMAGE_DATA_DIRECTORY table = headers.directory(IMAGE_DIRECTORY_ENTRY_EXCEPTION);
  functions_ = ArrayAt<pdata::RuntimeFunction>(table.VirtualAddress,
                                               table.Size / sizeof(pdata::RuntimeFunction));

  const auto exports = ArrayAt<IMAGE_EXPORT_DIRECTORY>(
      headers.directory(IMAGE_DIRECTORY_ENTRY_EXPORT).VirtualAddress, 1);
  if (exports.empty() || TextAt(exports[0].Name) != "ntdll.dll") return;
  ForEachExport([this](Rva address, uint32_t name_at) {
    const std::string_view name = TextAt(name_at);
    if (name == "RtlUserThreadStart") roots_[0] = address;
    if (name == "RtlUserFiberStart") roots_[1] = address;
    if (name == "LdrInitializeThunk") roots_[2] = address;
  });
}

std::span<const uint8_t> PeCode::View(Rva from, size_t size) const {
  for (const IMAGE_SECTION_HEADER& section : headers_.sections()) {
    const bool is_file = layout_ == Layout::kFile;
    const size_t room = is_file ? section.SizeOfRawData : section.Misc.VirtualSize;
    const size_t offset = from - Rva{section.VirtualAddress};
    if (offset >= room || size > room - offset) continue;
    const size_t start = (is_file ? section.PointerToRawData : section.VirtualAddress) + offset;
    if (start + size > bytes_.size()) break;
    const std::span<const uint8_t> part = bytes_.subspan(start, size);
    if (is_file || ReadableSize({Address::Of(part.data()), size}) == size) return part;
  }
  return {};
}

bool PeCode::Read(Rva from, std::span<uint8_t> to) const {
  const std::span<const uint8_t> part = View(from, to.size());
  std::ranges::copy(part, to.begin());
  return part.size() == to.size();
}

PeCode::Extent PeCode::ExtentAround(Rva address) const {
  const auto after =
      std::ranges::upper_bound(functions_, address, {}, &pdata::RuntimeFunction::begin);
  if (after != functions_.begin() && after[-1].begin <= address && address < after[-1].end)
    return {after[-1], true};

  // What lies between two functions stays within a section.
  pdata::RuntimeFunction gap{address, address + 1};
  for (const IMAGE_SECTION_HEADER& section : headers_.sections()) {
    const Rva start{section.VirtualAddress};
    if (start > address) break;
    const Rva end = start + section.Misc.VirtualSize;
    gap = address < end ? pdata::RuntimeFunction{start, end}
                        : pdata::RuntimeFunction{address, address + 1};
  }
  if (after != functions_.begin()) gap.begin = std::clamp(after[-1].end, gap.begin, address);
  if (after != functions_.end()) gap.end = std::clamp(after->begin, address + 1, gap.end);
  return {gap, false};
}

std::optional<Rva> PeCode::EntryOf(Rva address) const {
  const auto [range, is_function] = ExtentAround(address);
  if (!is_function) return std::nullopt;
  const std::optional<pdata::BuiltFrame> frame = pdata::ReadFrame(*this, range, address);
  return frame ? frame->entry : range.begin;
}

bool PeCode::IsRoot(const Extent& extent) const {
  return extent.is_function && std::ranges::count(roots_, extent.range.begin) > 0;
}

std::optional<UnwindRule> PeCode::ReadRule(Rva address) const {
  const Extent extent = ExtentAround(address);
  if (!extent.is_function) {
    if (View(address, 1).empty()) return std::nullopt;
    return RuleBetweenFunctions(address);
  }
  if (!IsRoot(extent)) return pdata::ReadRule(*this, extent.range, address);
  UnwindRule outermost = layouts::Outermost();
  outermost.provenance = Provenance::kCompiler;
  return outermost;
}

// The ABI lets a function do without unwind data only if it leaves the stack alone. The stack probe
// in every MinGW program breaks that: it pushes rcx and rax, and pops them just before it returns.
UnwindRule PeCode::RuleBetweenFunctions(Rva address) const {
  constexpr std::array<uint8_t, 13> kProbeStart = {0x51, 0x50, 0x48, 0x3d, 0x00, 0x10, 0x00,
                                                   0x00, 0x48, 0x8d, 0x4c, 0x24, 0x18};
  constexpr uint32_t kProbeReturnsAt = 0x31;
  int32_t pushed = 0;
  for (uint32_t into = 1; into < kProbeReturnsAt && into <= Raw(address); ++into) {
    if (std::ranges::equal(View(Rva{Raw(address) - into}, kProbeStart.size()), kProbeStart))
      pushed = into == 1 || into == kProbeReturnsAt - 1 ? kWordSize : 2 * kWordSize;
  }
  UnwindRule rule = layouts::AtEntry();
  rule.cfa.offset += pushed;
  rule.provenance = Provenance::kCompiler;
  return rule;
}

std::vector<std::pair<Rva, std::string_view>> PeCode::Exports() const {
  std::vector<std::pair<Rva, std::string_view>> exports;
  ForEachExport(
      [&](Rva address, uint32_t name_at) { exports.emplace_back(address, TextAt(name_at)); });
  return exports;
}

std::string_view PeCode::ExportAt(Rva entry) const {
  std::string_view found;
  ForEachExport([&](Rva address, uint32_t name_at) {
    if (address == entry && found.empty()) found = TextAt(name_at);
  });
  return found;
}

}  // namespace vmp::internal
