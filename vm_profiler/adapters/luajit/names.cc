// A Lua function has no name of its own. debug.traceback names it after whatever its caller fetched
// it from, which takes reading the caller's bytecode backwards from the call.
#include "vm_profiler/adapters/luajit/names.h"

#include <array>

#include "codemap/address.h"

namespace vmp::luajit_adapter {
namespace {

constexpr size_t kOpcodeCount = 256;

// What an instruction's first operand is: the one register that it writes, the lowest of a run that
// it may write, or neither.
enum class Writes : uint8_t { kNothing, kOne, kRun };

struct Opcodes {
  uint8_t first, last;
  Writes writes;
  const char* metamethod = nullptr;  // That the instruction may call.
};
constexpr auto kOpcodes = std::to_array<Opcodes>({
    {0, 1, Writes::kNothing, "__lt"},
    {2, 3, Writes::kNothing, "__le"},
    {4, 11, Writes::kNothing, "__eq"},
    {12, 13, Writes::kOne},
    {18, 19, Writes::kOne},
    {20, 20, Writes::kOne, "__unm"},
    {21, 21, Writes::kOne, "__len"},
    {37, 37, Writes::kOne, "__pow"},
    {38, 38, Writes::kOne, "__concat"},
    {39, 43, Writes::kOne},
    {44, 44, Writes::kRun},
    {45, 45, Writes::kOne},
    {51, 53, Writes::kOne, "__gc"},
    {54, 54, Writes::kOne, "__index"},
    {55, 55, Writes::kNothing, "__newindex"},
    {56, 59, Writes::kOne, "__index"},
    {60, 64, Writes::kNothing, "__newindex"},
    {63, 63, Writes::kRun, "__newindex"},
    {65, 73, Writes::kRun},
    {77, 84, Writes::kRun},
});

// The expressions index these by opcode.
struct OpcodeTables {
  std::array<Writes, kOpcodeCount> writes{};
  std::array<const char*, kOpcodeCount> metamethods{};
};
constexpr OpcodeTables kTables = [] {
  OpcodeTables tables;
  for (const auto& [first, last, writes, metamethod] : kOpcodes) {
    for (size_t op = first; op <= last; ++op) {
      tables.writes[op] = writes;
      tables.metamethods[op] = metamethod;
    }
  }
  // These come three times, for each mix of registers and constants.
  constexpr std::array kArithmetic = {"__add", "__sub", "__mul", "__div", "__mod"};
  constexpr size_t kFirstArithmetic = 22;
  for (size_t i = 0; i < 3 * kArithmetic.size(); ++i) {
    tables.writes[kFirstArithmetic + i] = Writes::kOne;
    tables.metamethods[kFirstArithmetic + i] = kArithmetic[i % kArithmetic.size()];
  }
  return tables;
}();

// The list of locals gives these a number from 1 in place of a name.
constexpr std::array<const char*, 7> kLoopVariables = {"",
                                                       "(for index)",
                                                       "(for limit)",
                                                       "(for step)",
                                                       "(for generator)",
                                                       "(for state)",
                                                       "(for control)"};

// Reads an LEB128 number at `entry` into `value`.
constexpr const char* kReadNumber = R"(
  value = 0;
  shift = 0;
  while (u8[entry] > 127) { value = value | (u8[entry] & 127) << shift; shift = shift + 7; entry = entry + 1 }
  value = value | u8[entry] << shift;
  entry = entry + 1;
)";

// Sets `name` if a local variable is in register `slot` at the instruction `at`. Each local has a
// name, the distance from the last one's start to its own, and the length of its scope.
std::string FindLocal() {
  return std::string(R"(
    entry = [caller_code + LOCAL_NAMES];
    start = caller_code;
    count = slot;
    while (entry && !name && u8[entry]) {
      base = u8[entry] < 7 ? [LOOP_VARIABLES + 8 * u8[entry]] : entry;
      if (base == entry) { while (u8[entry]) { entry = entry + 1 } }
      entry = entry + 1;)") +
         kReadNumber + "start = start + 4 * value;" + kReadNumber + R"(
      if (start > at) { entry = 0 }
      else if (at < start + 4 * value && (count = count - 1) < 0) { name = base }
    })";
}

// Moves `at` back to the instruction that filled `slot`. It sets `name` if that fetched a global, a
// field or an upvalue, and `slot` to the register that it was copied from, or to -1.
constexpr const char* kFindSource = R"(
  op = -1;
  while (op < 0 && (at = at - 4) > caller_code) {
    value = u8[WRITES + u8[at]];
    if (value == WRITES_ONE ? slot == u8[at + 1]
        : value == WRITES_RUN && slot >= u8[at + 1] && (u8[at] != OP_KNIL || slot <= u16[at + 2])) {
      op = u8[at]
    }
  }
  slot = op == OP_MOV ? u16[at + 2] : -1;
  if (op == OP_GGET || op == OP_TGETS) {
    name = [[caller_code + CONSTANTS] - 8 - 8 * (op == OP_GGET ? u16[at + 2] : u8[at + 2])] + STRING_DATA
  } else if (op == OP_UGET && (name = [caller_code + UPVALUE_NAMES])) {
    count = u16[at + 2];
    while (count) { count = count - !u8[name]; name = name + 1 }
  }
)";

// A chunk's name is @ and a file, = and any text, or else the whole of its source. A traceback
// shortens a long file to its end.
std::string File(bool is_shortened) {
  return std::string(R"chain(
    at = code ? [code + CHUNK_NAME] + STRING_DATA : 0;
    if (!at) { text("[C]") }
    else if (u8[at] != 64 && u8[at] != 61) { text("(string)") })chain") +
         (is_shortened ? R"(
    else if (u8[at] == 64 && (count = u32[at - STRING_DATA + STRING_LENGTH]) > 60) {
      text("...");
      text(at + count - 56)
    })"
                       : "") +
         "else { text(at + 1) }";
}

std::string Name() {
  return R"(
    name = 0;
    if (caller_ip) {
      at = caller_ip - 4;
      name = [METAMETHODS + 8 * u8[at]];
      slot = u8[at] < OP_CALLM || u8[at] > OP_ITERN ? -1 : u8[at + 1] - (u8[at] == OP_ITERC ? 3 : 0);
      while (!name && slot >= 0) {)" +
         FindLocal() + "if (!name) {" + kFindSource + R"(} }
    }
    if (name) { text(name) }
    else if (!code && u8[function + BUILTIN_NUMBER] == 1) { text("C function") }
    else if (!code) { text("builtin#"); decimal(u8[function + BUILTIN_NUMBER]) }
    else if (!i32[code + FIRST_LINE] && i32[code + LINE_COUNT]) { text("main chunk") }
    else { text("function <");)" +
         File(/*is_shortened=*/true) +
         R"( text(":"); decimal(i32[code + FIRST_LINE]); text(">") })";
}

// The table has no entry for the function's header, and its width depends on the number of lines.
constexpr const char* kLine = R"(
  if (code && index && (at = [code + LINE_TABLE])) {
    count = index - 2;
    value = i32[code + LINE_COUNT];
    i32[code + FIRST_LINE] + (count < 0 ? 0 : value < 256 ? u8[at + count]
                              : value < 65536 ? u16[at + 2 * count] : u32[at + 4 * count])
  })";

// Finding a name is too slow to do at every sample. So this goes by the shape of the two
// functions. No two strings that are alive at once have the same id.
std::string Identity() {
  const auto shape = [](const std::string& code) {
    return "if (" + code + ") { value = (((value ^ u32[[" + code +
           " + CHUNK_NAME] + STRING_ID]) * ODD ^ [" + code + " + FIRST_LINE]) * ODD ^ [" + code +
           " + INSTRUCTION_COUNT - 4]) * ODD ^ [" + code + " + LOCAL_NAMES] }";
  };
  return "value = 0;" + shape("code") + "if (caller_ip) {" + shape("caller_code") + "} value";
}

}  // namespace

void AddNamesAndLines(FrameChain& chain) {
  chain.constants.insert(chain.constants.end(),
                         {{"WRITES", Address::Of(&kTables.writes).value()},
                          {"WRITES_ONE", Raw(Writes::kOne)},
                          {"WRITES_RUN", Raw(Writes::kRun)},
                          {"METAMETHODS", Address::Of(&kTables.metamethods).value()},
                          {"LOOP_VARIABLES", Address::Of(&kLoopVariables).value()},
                          {"OP_MOV", 18},
                          {"OP_KNIL", 44},
                          {"OP_UGET", 45},
                          {"OP_GGET", 54},
                          {"OP_TGETS", 57},
                          {"OP_CALLM", 65},
                          {"OP_ITERC", 69},
                          {"OP_ITERN", 70},
                          {"ODD", 0x9e3779b97f4a7c15}});
  chain.name = Name();
  chain.file = File(/*is_shortened=*/false);
  chain.first_line = "code ? i32[code + FIRST_LINE] : 0";
  chain.line = kLine;
  chain.identity = Identity();
}

}  // namespace vmp::luajit_adapter
