#include "vm_profiler/outside/code/region_reader.h"

#include <algorithm>

#include "codemap/eh_frame/byte_reader.h"

namespace vmp::internal {
namespace {

// Reads the arrays of one region. Their sizes are the other process's word, so they have a limit.
class ArrayReader {
 public:
  explicit ArrayReader(const MemoryReader& memory) : memory_(memory) {}

  bool failed() const { return failed_; }

  template <typename Element>
  std::vector<Element> Read(AddressRange range) {
    failed_ = failed_ || range.size > bytes_left_ || range.size % sizeof(Element) != 0;
    if (failed_ || range.size == 0) return {};
    bytes_left_ -= range.size;
    std::vector<Element> elements(range.size / sizeof(Element));
    failed_ = !memory_.Read(range.start, {reinterpret_cast<uint8_t*>(elements.data()), range.size});
    return failed_ ? std::vector<Element>() : elements;
  }

  template <typename Value>
  Value ReadOne(Address address) {
    const std::vector<Value> one = Read<Value>({address, sizeof(Value)});
    return one.empty() ? Value() : one[0];
  }

 private:
  const MemoryReader& memory_;
  size_t bytes_left_ = size_t{32} << 20;
  bool failed_ = false;
};

// A bool that is neither 0 nor 1 must not be read as one.
void MendFlags(UnwindRule& rule) {
  for (bool* flag : {&rule.signal_frame, &rule.return_address_signed})
    *flag = *reinterpret_cast<const uint8_t*>(flag) != 0;
}

// Building the table anew puts each rule through the checks that the VM's own went through.
std::optional<UnwindTable> ReadTable(ArrayReader& arrays, Address address) {
  const auto table = arrays.ReadOne<PublishedTable>(address);
  const auto starts = arrays.Read<CodeOffset>(table.starts);
  const auto rules = arrays.Read<PackedRule>(table.rules);
  auto rare_rules = arrays.Read<RareRule>(table.rare_rules);
  if (starts.size() != rules.size()) return std::nullopt;

  UnwindTableBuilder builder;
  for (const AddressRange expression : arrays.Read<AddressRange>(table.expressions))
    builder.AddExpression(arrays.Read<uint8_t>(expression));
  for (RareRule& rare : rare_rules) MendFlags(rare.rule);
  for (size_t i = 0; i < rules.size(); ++i) {
    const PackedRule rule = rules[i];
    if (!rule.exists()) {
      builder.AddGap(starts[i]);
    } else if (rule.is_common()) {
      builder.Add(starts[i], rule.Unpack());
    } else if (rule.rare_index() < rare_rules.size()) {
      builder.Add(starts[i], rare_rules[rule.rare_index()].rule);
    } else {
      return std::nullopt;
    }
  }
  Result<UnwindTable> built = builder.Build();
  return built.ok() ? std::optional(std::move(built).value()) : std::nullopt;
}

std::string_view AsText(const std::vector<char>& bytes) { return {bytes.data(), bytes.size()}; }

}  // namespace

Result<RegionId> ForeignRegion::AddTo(CodeMap& map) && {
  return CodeMapAccess::Of(map).Add(layer, std::move(region), alias_of);
}

std::optional<ForeignRegion> ReadRegion(const MemoryReader& memory, Address record, Address start) {
  ArrayReader arrays(memory);
  const auto facts = arrays.ReadOne<PublishedRegion>(record);
  const auto source = arrays.Read<char>({facts.source, facts.source_size});
  const auto file = arrays.Read<char>(arrays.ReadOne<AddressRange>(facts.file));
  std::optional<Region> region = SourceMap::Unpack(AsText(source), AsText(file));
  const std::optional<UnwindTable> rules =
      facts.rules != Address() ? ReadTable(arrays, facts.rules) : UnwindTable();
  const auto layer = static_cast<Layer>(facts.layer);
  if (arrays.failed() || !region || !rules || std::ranges::count(kVmLayers, layer) == 0)
    return std::nullopt;

  region->range = {start, facts.size};
  region->tier = static_cast<Tier>(facts.tier);
  region->rules = *rules;
  region->replaces_interpreted_frame = facts.replaces_interpreted_frame != 0;
  return ForeignRegion{RegionId{facts.id}, layer, facts.alias_of, std::move(*region)};
}

SegmentReader::SegmentReader(std::string_view segments) {
  ByteReader reader({reinterpret_cast<const uint8_t*>(segments.data()), segments.size()});
  while (!reader.at_end()) {
    const auto range = reader.Read<AddressRange>();
    if (const auto bytes = reader.Bytes(range.size); !bytes.empty()) segments_[range.start] = bytes;
  }
}

// Each segment is one array, and so is read whole.
bool SegmentReader::Read(Address from, std::span<uint8_t> to) const {
  const auto found = segments_.find(from);
  if (found == segments_.end() || found->second.size() != to.size()) return false;
  std::ranges::copy(found->second, to.begin());
  return true;
}

}  // namespace vmp::internal
