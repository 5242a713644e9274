#include "vm_profiler/adapters/v8/code_objects.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <span>
#include <utility>

#include "vm_profiler/adapters/v8/code_exits.h"
#include "vm_profiler/adapters/v8/code_memory.h"

// V8 exports these for debuggers. Not every version has all of them.
// NOLINTBEGIN(*-reserved-identifier): the names are V8's.
extern "C" {
[[gnu::weak]] extern int v8dbg_DeoptimizationDataInliningPositionsIndex;
[[gnu::weak]] extern int v8dbg_DeoptimizationDataLiteralArrayIndex;
[[gnu::weak]] extern int v8dbg_class_BytecodeArray__data__uintptr_t;
[[gnu::weak]] extern int v8dbg_class_Code__deoptimization_data__FixedArray;
[[gnu::weak]] extern int v8dbg_class_Code__relocation_info__ByteArray;
[[gnu::weak]] extern int v8dbg_class_Map__instance_type__uint16_t;
[[gnu::weak]] extern int v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE;
[[gnu::weak]] extern int v8dbg_type_Code__CODE_TYPE;
}
// NOLINTEND(*-reserved-identifier)

namespace vmp::v8_adapter {
namespace {

int ValueOr(const int* exported, int otherwise = -1) {
  return exported != nullptr ? *exported : otherwise;
}

Address At(std::span<const Address> words, int index) {
  return index >= 0 && index < std::ssize(words) ? words[static_cast<size_t>(index)] : Address();
}

uint32_t SmallInteger(Address word) { return static_cast<uint32_t>(word.value() >> 32); }

// An object on V8's heap, with a copy of its first words. Each read is a system call, so it pays to
// get them all at once. Words that cannot be read are zero, and so lead to more such objects.
class Object {
 public:
  // The low two bits of a pointer say whether it is weak.
  explicit Object(Address tagged) : start_(tagged.value() & ~uintptr_t{3}) {
    Copy({start_, sizeof words_}, words_.data());
  }

  Address start() const { return start_; }
  std::span<const Address> words() const { return words_; }
  Object Field(int offset) const { return Object(At(words_, offset / kWordSize)); }

  // The type is in the object's map. The few maps that this meets are never freed.
  int Type() const {
    thread_local std::map<Address, uint16_t> types;
    const auto [known, is_new] = types.try_emplace(words_[0]);
    if (is_new) {
      const int field = ValueOr(&v8dbg_class_Map__instance_type__uint16_t);
      known->second = Read<uint16_t>(words_[0] - 1 + field).value_or(UINT16_MAX);
    }
    return known->second;
  }

  // An array has its map, its length and then its elements.
  uint32_t Length() const { return SmallInteger(words_[1]); }
  std::vector<Address> Elements() const {
    return ReadArray<Address>(start_ + kElements, Length()).value_or(std::vector<Address>());
  }
  // The contents of an array of bytes.
  template <typename Element = uint8_t>
  std::optional<std::vector<Element>> Contents(int offset = kElements) const {
    if (words_[0] == Address() || Length() % sizeof(Element) != 0) return std::nullopt;
    return ReadArray<Element>(start_ + offset, Length() / sizeof(Element));
  }

 private:
  static constexpr int kElements = 2 * kWordSize;

  Address start_;
  std::array<Address, 8> words_{};
};

// Reads numbers that have seven bits in each byte, the lowest first.
class Numbers {
 public:
  explicit Numbers(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  bool at_end() const { return bytes_.empty(); }
  uint64_t Next() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && !at_end(); shift += 7) {
      const uint64_t byte = std::exchange(bytes_, bytes_.subspan(1))[0];
      number |= (byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    return number;
  }

 private:
  std::span<const uint8_t> bytes_;
};

// A Code object has a field with its bytecode or its data for deoptimization. The next one has its
// table of positions.
int DataField() { return ValueOr(&v8dbg_class_Code__deoptimization_data__FixedArray, kWordSize); }
Object PositionTableOf(const Object& code) { return code.Field(DataField() + kWordSize); }

// The header before the instructions points to their Code object, which points back to them.
std::optional<Object> FindCodeObject(Address instructions) {
  using Header = std::array<Address, 4>;
  const Header header = Read<Header>(instructions - sizeof(Header)).value_or(Header());
  for (const Address word : std::views::reverse(header)) {
    if (word.value() % 2 == 0) continue;
    const Object object(word);
    if (std::ranges::count(object.words(), instructions) > 0 &&
        object.Type() == ValueOr(&v8dbg_type_Code__CODE_TYPE))
      return object;
  }
  return std::nullopt;
}

// A function leads to its bytecode by its first field, directly or through its baseline code and
// the interpreter's data.
std::optional<Object> FindBytecodeArray(Object object) {
  constexpr int kLongestChain = 4;
  for (int link = 0; link < kLongestChain; ++link) {
    const int type = object.Type();
    if (type == ValueOr(&v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE)) return object;
    object = object.Field(type == ValueOr(&v8dbg_type_Code__CODE_TYPE) ? DataField() : kWordSize);
  }
  return std::nullopt;
}

int FirstBytecodeField() { return ValueOr(&v8dbg_class_BytecodeArray__data__uintptr_t); }

// After a flag, there are 30 bits for the character and 16 for the call. Both count from 1.
ScriptPosition UnpackPosition(uint64_t bits) {
  return {static_cast<int>(bits >> 1 & 0x3fff'ffff) - 1,
          InlinedCallIndex{static_cast<int>(bits >> 31 & 0xffff) - 1}};
}

// Each entry has the differences from the one before: the offset's, above some flags, and then the
// position's, with its sign in the lowest bit.
std::optional<Places> ReadPlaces(const Object& table, size_t code_size, int v8_major_version) {
  const int flag_bits = v8_major_version >= 14 ? 2 : 1;
  const auto bytes = table.Contents();
  if (!bytes) return std::nullopt;
  Places places;
  uint64_t offset = UINT64_MAX;
  uint64_t position = 0;
  for (Numbers numbers(*bytes); !numbers.at_end();) {
    offset += numbers.Next() >> flag_bits;
    const uint64_t difference = numbers.Next();
    position += (difference >> 1) ^ (0 - (difference & 1));
    if (offset > code_size) return std::nullopt;
    // A position with the flag is in V8's own source.
    if (position % 2 == 0)
      places.push_back({static_cast<CodeOffset>(offset), UnpackPosition(position)});
  }
  return places;
}

int InlinedCallsIndex() { return ValueOr(&v8dbg_DeoptimizationDataInliningPositionsIndex); }

std::optional<std::vector<OptimizedCode::Call>> ReadInlinedCalls(std::span<const Address> data) {
  struct Record {
    uint64_t call_site;
    int32_t literal;  // The index of the callee.
  };
  const auto records = Object(At(data, InlinedCallsIndex())).Contents<Record>();
  if (!records) return std::nullopt;
  std::vector<OptimizedCode::Call> calls;
  if (records->empty()) return calls;
  const std::vector<Address> literals =
      Object(At(data, ValueOr(&v8dbg_DeoptimizationDataLiteralArrayIndex))).Elements();
  for (const auto [call_site, literal] : *records) {
    const std::optional<Object> array = FindBytecodeArray(Object(At(literals, literal)));
    const ScriptPosition position = UnpackPosition(call_site);
    if (Raw(position.inlined_call) >= std::ssize(calls)) return std::nullopt;
    calls.push_back({array ? array->start() + FirstBytecodeField() : Address(), position});
  }
  return calls;
}

// In Node 20, the Code object points to the relocations. Later, the last word but one of the header
// before the instructions does.
Object RelocationsOf(const Object& code, Address instructions) {
  const int field = ValueOr(&v8dbg_class_Code__relocation_info__ByteArray);
  return field >= 0 ? code.Field(field) : Object(instructions - 2 * kWordSize).Field(0);
}

std::optional<Exits> ReadExits(const Object& relocations, std::span<const Address> data) {
  const uint32_t first_offset = SmallInteger(At(data, InlinedCallsIndex() + 1));
  const uint32_t eager_count = SmallInteger(At(data, InlinedCallsIndex() + 2));
  const uint32_t lazy_count = SmallInteger(At(data, InlinedCallsIndex() + 3));
  const auto bytes = relocations.Contents();
  if (!bytes) return std::nullopt;
  Exits exits{first_offset, eager_count, PositionsOfExits(*bytes)};
  if (exits.positions.size() != size_t{eager_count} + lazy_count) return std::nullopt;
  return exits;
}

// The first four bytecodes are prefixes, which make the operands of the next one wide or wider.
size_t SizeOfBytecode(std::span<const uint8_t> bytecodes, std::span<const uint8_t> sizes) {
  const bool has_prefix = bytecodes[0] < 4 && bytecodes.size() > 1;
  const size_t row = has_prefix ? size_t{1} + bytecodes[0] % 2 : 0;
  const size_t index = row * (sizes.size() / 3) + bytecodes[has_prefix ? 1 : 0];
  return index < sizes.size() ? size_t{sizes[index]} + (has_prefix ? 1 : 0) : 0;
}

}  // namespace

bool IsStillBytecode(Address first_bytecode) {
  const int type = ValueOr(&v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE);
  const int type_field = ValueOr(&v8dbg_class_Map__instance_type__uint16_t);
  if (type < 0 || type_field < 0 || FirstBytecodeField() < 0) return true;
  // All bytecode has one map, which is never freed.
  thread_local Address known_map;
  const std::optional<Address> map = Read<Address>(first_bytecode - FirstBytecodeField());
  if (!map) return false;
  if (known_map == Address() && Read<uint16_t>(*map - 1 + type_field) == type) known_map = *map;
  return known_map == Address() || *map == known_map;
}

std::optional<OptimizedCode> ReadOptimizedCode(AddressRange code, int v8_major_version) {
  const std::optional<Object> object = FindCodeObject(code.start);
  if (!object) return std::nullopt;
  const std::vector<Address> data = object->Field(DataField()).Elements();
  auto places = ReadPlaces(PositionTableOf(*object), code.size, v8_major_version);
  // Code that inlines nothing and cannot be deoptimized has no data.
  const bool has_data = !data.empty();
  const auto exits = has_data ? ReadExits(RelocationsOf(*object, code.start), data) : Exits();
  if (!exits) return std::nullopt;
  if (has_data && places && places->empty()) places = PlacesBeforeExits(code, *exits);
  auto calls = has_data ? ReadInlinedCalls(data) : std::vector<OptimizedCode::Call>();
  if (!places || !calls) return std::nullopt;

  OptimizedCode result{std::move(*places), std::move(*calls), PlacesOfExits(*exits)};
  const auto has_unknown_call = [&result](const Place& place) {
    const int call = Raw(place.position.inlined_call);
    return call < Raw(InlinedCallIndex::kNone) || call >= std::ssize(result.inlined_calls);
  };
  if (std::ranges::any_of(result.places, has_unknown_call) ||
      std::ranges::any_of(result.exits, has_unknown_call))
    return std::nullopt;
  return result;
}

// The table has the size of the prologue, and then the size of each bytecode's machine code.
std::optional<BaselineCode> ReadBaselineCode(AddressRange code,
                                             std::span<const uint8_t> bytecode_sizes) {
  const std::optional<Object> object = FindCodeObject(code.start);
  const std::optional<Object> array = object ? FindBytecodeArray(*object) : std::nullopt;
  if (!object || !array) return std::nullopt;
  const auto table = PositionTableOf(*object).Contents();
  const auto bytecodes = array->Contents(FirstBytecodeField());
  if (!table || !bytecodes) return std::nullopt;

  BaselineCode result{array->start() + FirstBytecodeField()};
  Numbers numbers(*table);
  uint64_t offset = numbers.Next();
  size_t at = 0;
  for (; at < bytecodes->size() && !numbers.at_end(); offset += numbers.Next()) {
    result.steps.push_back({static_cast<CodeOffset>(offset), static_cast<CodeOffset>(at)});
    at += SizeOfBytecode(std::span(*bytecodes).subspan(at), bytecode_sizes);
  }
  if (at != bytecodes->size() || !numbers.at_end() || offset > code.size) return std::nullopt;
  return result;
}

}  // namespace vmp::v8_adapter
