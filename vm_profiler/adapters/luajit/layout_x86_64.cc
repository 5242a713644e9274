#include <cstring>

#include "vm_profiler/adapters/luajit/layout.h"

namespace vmp::luajit_adapter {
namespace {

// In a lua_State.
constexpr uint64_t kGlobalState = 16;
constexpr uint64_t kBase = 32;
constexpr uint64_t kStackEnd = 48;
constexpr uint64_t kStack = 56;
constexpr uint64_t kCFrame = 80;
// In a global_State.
constexpr uint64_t kVmState = 184;
constexpr uint64_t kMainThread = 192;
constexpr uint64_t kRunningThread = 368;
constexpr uint64_t kJitBase = 376;
// In the interpreter's machine frame.
constexpr uint64_t kSavedThread = 16;
// In a function, and then from its first instruction back into its prototype.
constexpr uint64_t kFirstInstruction = 32;
constexpr int64_t kPrototype = -104;
constexpr int64_t kInstructionCount = kPrototype + 12;
constexpr int64_t kChunkName = kPrototype + 64;
constexpr int64_t kLineCount = kPrototype + 76;
constexpr uint64_t kStringData = 24;

constexpr uint64_t kFunctionTag = 0x1fff7;  // A value's top 17 bits.
constexpr uint8_t kOpReturnNothing = 75;
constexpr uint8_t kOpVarargFunction = 92;

template <typename Value = Address>
Value Load(Address address) {
  Value value;
  std::memcpy(&value, address.As<const void>(), sizeof value);
  return value;
}

// Each test reads only what those before it have shown to be there.
bool DoesStateFit(lua_State* lua) {
  constexpr int32_t kRunningC = ~1;
  const Address state = Address::Of(lua);
  const Address global = GlobalStateOf(lua);
  const Address base = Load(state + kBase);
  const Address c_frame(Load<uintptr_t>(state + kCFrame) & ~uintptr_t{3});
  constexpr size_t kNear = 4096;
  return c_frame - Address::Of(__builtin_frame_address(0)) < kNear &&
         Load(c_frame + kSavedThread) == state && Load(state + kStack) < base &&
         base < Load(state + kStackEnd) && Load<uint64_t>(base - 16) >> 47 == kFunctionTag &&
         Load(global + kRunningThread) == state && Load(global + kJitBase) == Address() &&
         Load<int32_t>(global + kVmState) == kRunningC;
}

bool DoFunctionsFit(lua_State* lua) {
  constexpr std::string_view kThreeLines = "\n\n";
  constexpr const char* kName = "=probe";
  const bool is_loaded = luaL_loadbuffer(lua, kThreeLines.data(), kThreeLines.size(), kName) == 0;
  lua_pushstring(lua, kName);
  const Address name = Address::Of(lua_tostring(lua, -1)) - kStringData;
  const Address code =
      is_loaded ? Load(Address::Of(lua_topointer(lua, -2)) + kFirstInstruction) : Address();
  const bool fits =
      is_loaded && Load(code + kChunkName) == name &&
      Load<uint32_t>(code + kInstructionCount) == 2 && Load<int32_t>(code + kLineCount) == 3 &&
      Load<uint8_t>(code) == kOpVarargFunction && Load<uint8_t>(code + 4) == kOpReturnNothing;
  lua_pop(lua, 2);
  return fits;
}

}  // namespace

std::vector<FrameChain::Constant> LayoutConstants() {
  const auto in_prototype = [](int64_t offset) { return static_cast<uint64_t>(offset); };
  return {{"BASE", kBase},
          {"STACK", kStack},
          {"STACK_END", kStackEnd},
          {"CFRAME", kCFrame},
          {"VM_STATE", kVmState},
          {"MAIN_THREAD", kMainThread},
          {"RUNNING_THREAD", kRunningThread},
          {"JIT_BASE", kJitBase},
          {"SAVED_RESULT_COUNT", 8},
          {"SAVED_THREAD", kSavedThread},
          {"SAVED_PC", 24},
          {"SAVED_CFRAME", 32},
          {"CFRAME_SIZE", 80},
          {"BUILTIN_NUMBER", 10},  // It is 0 for a Lua function, and 1 for any other in C.
          {"FIRST_INSTRUCTION", kFirstInstruction},
          {"INSTRUCTION_COUNT", in_prototype(kInstructionCount)},
          {"CONSTANTS", in_prototype(kPrototype + 32)},
          {"CHUNK_NAME", in_prototype(kChunkName)},
          {"FIRST_LINE", in_prototype(kPrototype + 72)},
          {"LINE_COUNT", in_prototype(kLineCount)},
          {"LINE_TABLE", in_prototype(kPrototype + 80)},
          {"UPVALUE_NAMES", in_prototype(kPrototype + 88)},
          {"LOCAL_NAMES", in_prototype(kPrototype + 96)},
          {"STRING_ID", 12},
          {"STRING_LENGTH", 20},
          {"STRING_DATA", kStringData},
          {"FUNCTION_TAG", kFunctionTag},
          {"POINTER_MASK", (uint64_t{1} << 47) - 1}};
}

Address GlobalStateOf(lua_State* lua) { return Load(Address::Of(lua) + kGlobalState); }

Status CheckLayout(lua_State* lua) {
  if (DoesStateFit(lua) && DoFunctionsFit(lua)) return {};
  return InvalidArgument(
      "Lua functions do not show, since this build of LuaJIT lays its objects out in an unknown "
      "way");
}

}  // namespace vmp::luajit_adapter
