#include <cstring>
#include <map>

#include "vm_profiler/adapters/v8/code_exits.h"
#include "vm_profiler/adapters/v8/code_memory.h"

namespace vmp::v8_adapter {
namespace {

using Bytes = std::span<const uint8_t>;
// The position of each instruction that has one, by the offset of its end.
using Anchors = std::map<uint32_t, ScriptPosition>;

constexpr uint32_t kExitSize = 4;

// Loads a little-endian number of up to four bytes.
uint32_t Load(const uint8_t* bytes, size_t size = sizeof(uint32_t)) {
  uint32_t number = 0;
  std::memcpy(&number, bytes, size);
  return number;
}

// The table of safepoints follows the code. It gives each call's return address, and its exit's
// index and offset, both plus one. A call with no exit gets no position.
bool AddCalls(AddressRange code, uint32_t first_exit, std::span<const ScriptPosition> exits,
              Anchors& anchors) {
  struct Header {
    uint32_t stack_slots, count, sizes, tagged_slots;
  };
  const std::optional<Header> header = Read<Header>(code.end());
  if (!header) return false;
  const auto size_at = [&header](int bit) -> size_t { return header->sizes >> bit & 7; };
  const bool has_exits = header->sizes % 2 != 0;
  const size_t offset_size = size_at(4);
  const size_t index_size = has_exits ? size_at(7) : 0;
  const size_t size = (has_exits ? 2 : 1) * offset_size + index_size + 1 + size_at(1);
  const auto table = ReadArray<uint8_t>(code.end() + sizeof(Header), header->count * size);
  if (!table || offset_size > sizeof(uint32_t) || index_size > sizeof(uint32_t)) return false;
  for (size_t at = 0; at < table->size(); at += size) {
    const uint8_t* entry = &(*table)[at];
    const uint32_t index = Load(entry + offset_size, index_size);
    if (index > exits.size() || (index > 0 && Load(entry + offset_size + index_size, offset_size) !=
                                                  first_exit + (index - 1) * kExitSize + 1))
      return false;
    anchors[Load(entry, offset_size)] = index > 0 ? exits[index - 1] : ScriptPosition();
  }
  return true;
}

// A check is a conditional jump to an exit. Other bytes are most unlikely to look like one.
void AddChecks(Bytes before_exits, std::span<const ScriptPosition> exits, Anchors& anchors) {
  constexpr uint32_t kJumpSize = 6;
  const auto first_exit = static_cast<uint32_t>(before_exits.size());
  for (uint32_t end = kJumpSize; end <= first_exit; ++end) {
    const uint8_t* jump = &before_exits[end - kJumpSize];
    if (jump[0] != 0x0f || (jump[1] & 0xf0) != 0x80) continue;
    const uint32_t distance = end + Load(jump + 2) - first_exit;
    if (distance % kExitSize == 0 && distance / kExitSize < exits.size())
      anchors[end] = exits[distance / kExitSize];
  }
}

}  // namespace

// Relocations are stored backwards. Each exit has four in a row, of consecutive kinds, which give
// its character, its inlined call, its reason and its index. Each of those is a byte for the kind,
// one for the distance from the last, and the value. The kinds' numbers change between versions.
std::vector<ScriptPosition> PositionsOfExits(Bytes relocations) {
  constexpr size_t kCall = 6;
  constexpr size_t kReason = 12;
  constexpr size_t kIndex = 15;
  constexpr size_t kSize = 21;
  const std::vector<uint8_t> bytes(relocations.rbegin(), relocations.rend());
  std::vector<ScriptPosition> exits;
  for (size_t i = 0; i + kSize <= bytes.size(); ++i) {
    const uint8_t* group = &bytes[i];
    const auto follows = [group](size_t at, int kinds) {
      return group[at] == group[0] + 4 * kinds && group[at + 1] == 0;
    };
    if (follows(kCall, 1) && follows(kReason, 2) && follows(kIndex, 3) &&
        Load(group + kIndex + 2) == exits.size())
      exits.push_back({static_cast<int>(Load(group + 2)),
                       static_cast<InlinedCallIndex>(Load(group + kCall + 2))});
  }
  return exits;
}

// A caller is looked up at the byte before its return address, so a lazy exit's place starts there.
Places PlacesOfExits(const Exits& exits) {
  Places places;
  for (uint32_t i = 0; i < exits.positions.size(); ++i) {
    const uint32_t start = exits.first_offset + i * kExitSize;
    places.push_back({CodeOffset{i < exits.eager_count ? start : start - 1}, exits.positions[i]});
  }
  return places;
}

std::optional<Places> PlacesBeforeExits(AddressRange code, const Exits& exits) {
  Anchors anchors = {{exits.first_offset, {}}};
  if (exits.first_offset + exits.positions.size() * kExitSize > code.size ||
      !AddCalls(code, exits.first_offset, exits.positions, anchors))
    return std::nullopt;
  AddChecks({code.start.As<const uint8_t>(), exits.first_offset}, exits.positions, anchors);

  // Other instructions are taken to prepare for the next one that has a position.
  Places places;
  uint32_t start = 0;
  for (const auto& [end, position] : anchors) {
    places.push_back({CodeOffset{start}, position});
    start = end;
  }
  return places;
}

}  // namespace vmp::v8_adapter
