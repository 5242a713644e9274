#include "vm_profiler/images/pe/pe_image.h"

#include <algorithm>
#include <cstring>

#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "codemap/pdata/import.h"

namespace vmp::internal {
namespace {

LoadedImage WithFile(Target& target, LoadedImage image) {
  if (image.file == nullptr) target.FindFile(image);
  return image;
}

UnwindTable TableOf(std::optional<UnwindRule> rule) {
  if (!rule) return {};
  return UnwindTableBuilder().Add({}, *rule).Build().value();
}

}  // namespace

PeImage::PeImage(Target& target, LoadedImage image) : Image(WithFile(target, std::move(image))) {
  if (const std::optional<PeHeaders> headers = PeHeaders::Read(file(), Address())) {
    code_.emplace(*headers, file().View(0, file().size()), PeCode::Layout::kFile);
  } else {
    CopyFromMemory(target);
  }
}

void PeImage::CopyFromMemory(Target& target) {
  constexpr size_t kLargestCopy = size_t{256} << 20;
  const std::optional<PeHeaders> headers = PeHeaders::Read(target, loaded().bias);
  if (!headers || headers->nt.OptionalHeader.SizeOfImage > kLargestCopy) return;
  copy_.resize(headers->nt.OptionalHeader.SizeOfImage);
  for (const IMAGE_SECTION_HEADER& section : headers->sections()) {
    if ((section.Characteristics & (IMAGE_SCN_MEM_WRITE | IMAGE_SCN_MEM_DISCARDABLE)) != 0)
      continue;
    const std::vector<uint8_t> bytes = target.CopyFromImage(
        loaded(), {loaded().bias + section.VirtualAddress, section.Misc.VirtualSize});
    // With a section missing, every function could pass for a leaf.
    if (bytes.size() != section.Misc.VirtualSize ||
        size_t{section.VirtualAddress} + bytes.size() > copy_.size())
      return;
    std::ranges::copy(bytes, copy_.begin() + section.VirtualAddress);
  }
  code_.emplace(*headers, copy_, PeCode::Layout::kLoaded);
}

UnwindTable PeImage::RulesOf(const PeCode& code, const PeCode::Extent& extent) const {
  const pdata::RuntimeFunction range = extent.range;
  if (code.IsRoot(extent)) return TableOf(code.ReadRule(range.begin));
  if (extent.is_function) return pdata::ImportFunction(code, range);

  constexpr size_t kLargestInferred = size_t{1} << 20;
  const std::span<const uint8_t> bytes = code.View(range.begin, range.size());
  if (bytes.empty() || bytes.size() > kLargestInferred) return {};
  UnwindRule leaf = layouts::AtEntry();
  leaf.provenance = Provenance::kCompiler;
  const Address address = loaded().bias + Raw(range.begin);
  const Result<InferredRules> checked = InferRules(bytes, address, {.supplied = TableOf(leaf)});
  if (!checked.ok() || checked->corrected.empty()) return TableOf(leaf);
  // Where inference is unsure of such code, no rule is better than the leaf's.
  return InferRules(bytes, address).value().rules;
}

RulePart PeImage::ImportPartAround(CodeOffset offset) const {
  const size_t code_size = loaded().code.size;
  const PeCode* const pe = code();
  if (pe == nullptr) return {{}, code_size};

  const PeCode::Extent extent = pe->ExtentAround(RvaOf(offset));
  const Rva first = RvaOf({});
  const Rva begin = std::max(extent.range.begin, first);
  const size_t size = std::min(extent.range.end, first + code_size) - begin;
  const bool is_within_code = size == extent.range.size();
  return {static_cast<CodeOffset>(begin - first), size,
          is_within_code ? RulesOf(*pe, extent) : UnwindTable()};
}

UnwindTable PeImage::ImportAllRules() const {
  UnwindTableBuilder all;
  for (uint32_t offset = 0; offset < loaded().code.size;) {
    const auto [start, size, rules] = ImportPartAround(CodeOffset{offset});
    // In a damaged table, functions may overlap.
    const UnwindTable rest =
        rules.Slice(CodeOffset{offset - Raw(start)}, Raw(start) + size - offset);
    if (!rest.RuleAt({}) && (rest.row_count() == 0 || rest.row(0).start != CodeOffset{}))
      all.AddGap(CodeOffset{offset});
    for (size_t i = 0; i < rest.row_count(); ++i) {
      const auto [row_start, rule] = rest.row(i);
      const CodeOffset at{offset + Raw(row_start)};
      rule ? all.Add(at, *rule) : all.AddGap(at);
    }
    offset = Raw(start) + static_cast<uint32_t>(size);
  }
  Result<UnwindTable> table = all.Build();
  return table.ok() ? std::move(table).value() : UnwindTable();
}

bool PeImage::ReadRule(CodeOffset offset, LooseRule& out) const {
  const PeCode* const pe = code();
  const std::optional<UnwindRule> rule = pe != nullptr ? pe->ReadRule(RvaOf(offset)) : std::nullopt;
  if (rule) out = {*rule};
  return rule.has_value();
}

std::shared_ptr<const Image> OpenImage(Target& target, LoadedImage loaded) {
  return std::make_shared<const PeImage>(target, std::move(loaded));
}

// An image's section has room for only the first eight characters of its name.
AddressRange FindSectionInMemory(const LoadedImage& image, std::string_view name) {
  const std::optional<PeHeaders> headers = PeHeaders::Read(*image.file, Address());
  if (!headers) return {};
  for (const IMAGE_SECTION_HEADER& section : headers->sections()) {
    const auto* own = reinterpret_cast<const char*>(section.Name);
    if (name.substr(0, sizeof section.Name) ==
        std::string_view(own, strnlen(own, sizeof section.Name)))
      return {image.bias + section.VirtualAddress, section.Misc.VirtualSize};
  }
  return {};
}

}  // namespace vmp::internal
