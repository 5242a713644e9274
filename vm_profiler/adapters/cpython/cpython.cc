#include "vm_profiler/adapters/cpython/cpython.h"

#include "vm_profiler/adapters/cpython/layout.h"

namespace vmp::cpython_adapter {
namespace {

// These have been the same in every version.
void AddStableOffsets(std::vector<FrameChain::Constant>& constants) {
  constants.insert(constants.end(), {{"OBJECT_TYPE", 8},
                                     {"OBJECT_SIZE", 16},
                                     {"TYPE_BASIC_SIZE", 32},
                                     {"BYTES_DATA", 32},
                                     {"STRING_STATE", 32},
                                     {"IS_COMPACT", 0x20},
                                     {"IS_ASCII", 0x40},
                                     // From this owner up, a frame marks an entry from C.
                                     {"OWNED_BY_C", 3}});
}

// Sets `state` to the thread's PyThreadState, or to zero. CPython keeps that under a pthread key
// even while the thread does not hold the GIL. Its list of all threads would lead there too, but
// through memory that other threads may free at any moment.
constexpr const char* kFindThreadState = R"(
  self = [thread_pointer] == thread_pointer ? thread_pointer : thread_pointer - PTHREAD_SIZE;
  state = 0;
  key = 0;
  while (!state && key < 1024) {
    block = [self + PTHREAD_SPECIFIC + key / 32 * 8];
    value = block ? [block + key % 32 * 16 + 8] : 0;
    if (value && readable(value + STATE_THREAD_ID) && [value + STATE_THREAD_ID] == self) {
      state = value
    }
    key = key + (block ? 1 : 32)
  }
)";

// Before 3.13, each entry to the interpreter has a _PyCFrame on the machine stack. That is
// published a moment before it is filled in, so the newest counts only if its frames lead to the
// one before.
std::string NewestFrameByCFrames(const std::string& is_entry) {
  return R"(
    cframe = state ? [state + STATE_FRAME] : 0;
    if (cframe && (outer = [cframe + CFRAME_PREVIOUS])) {
      entry = [cframe + CFRAME_FRAME];
      count = 0;
      while (count < 50 && readable(entry + FRAME_OWNER) && !()" +
         is_entry + R"()) {
        entry = [entry + FRAME_PREVIOUS];
        count = count + 1
      }
      if (!readable(entry + FRAME_OWNER) || !readable(outer + CFRAME_FRAME) ||
          (count < 50 && [entry + FRAME_PREVIOUS] != [outer + CFRAME_FRAME])) {
        cframe = readable(outer + CFRAME_FRAME) ? outer : 0
      }
    }
    cframe ? [cframe + CFRAME_FRAME] : 0)";
}

// 3.14 tags the pointer's low bits. From 3.13, a shim checks what an inlined __init__ returns. It
// has its name for a file and no line, and tracebacks leave it out too.
constexpr const char* kCodeOfFrame = R"(
  if (u8[frame + FRAME_OWNER] < OWNED_BY_C) {
    code = [frame + FRAME_CODE] & ~3;
    require([[code + OBJECT_TYPE] + TYPE_BASIC_SIZE] == CODE_BYTECODE);
    i32[code + CODE_FIRST_LINE] || [code + CODE_FILE] != [code + CODE_NAME] ? code : 0
  })";

// Gives the text of a str, which has one, two or four bytes for each character.
std::string TextOf(const std::string& member) {
  return "string = [function + " + member + R"(];
    flags = u32[string + STRING_STATE];
    count = [string + OBJECT_SIZE];
    data = flags & IS_COMPACT ? string + (flags & IS_ASCII ? ASCII_DATA : COMPACT_DATA)
                              : [string + COMPACT_DATA];
    if (flags & IS_ASCII) {
      text(data, count)
    } else {
      width = flags >> 2 & 7;
      require(count < 4096);
      while ((count = count - 1) >= 0) {
        value = width == 1 ? u8[data] : width == 2 ? u16[data] : u32[data];
        // A path that is not UTF-8 has surrogates in place of its bytes.
        character(value >> 11 == 0x1b ? 0xfffd : value);
        data = data + width
      }
    })";
}

// Each entry of the table covers up to eight code units. Only its first byte has the high bit set,
// and that byte's kind says how the line changes. Kind 15 is for code that has no line.
constexpr const char* kLineAtPosition = R"(
  data = [function + CODE_LINE_TABLE] + BYTES_DATA;
  end = data + [data - BYTES_DATA + OBJECT_SIZE];
  line = i32[function + CODE_FIRST_LINE];
  count = position;
  kind = 0;
  while (count >= 0 && data < end) {
    flags = u8[data];
    kind = flags >> 3 & 15;
    count = count - (flags & 7) * 2 - 2;
    data = data + 1;
    if (kind == 13 || kind == 14) {
      // A varint of six bits a byte, whose lowest bit is the sign.
      value = u8[data] & 63;
      width = 6;
      while (u8[data] & 64) {
        data = data + 1;
        value = value | (u8[data] & 63) << width;
        width = width + 6
      }
      line = line + (value & 1 ? -(value >> 1) : value >> 1)
    } else if (kind == 11 || kind == 12) {
      line = line + kind - 10
    }
    while (data < end && u8[data] < 128) { data = data + 1 }
  }
  kind == 15 || count >= 0 ? 0 : line)";

}  // namespace

Result<FrameChain> DescribeFrames(Process& process) {
  Result<Layout> layout = ReadLayout(process);
  if (!layout.ok()) return layout.error();
  FrameChain chain{
      .constants = std::move(layout->offsets),
      .head = std::string(kFindThreadState) + "state ? [state + STATE_FRAME] : 0",
      .next = "[frame + FRAME_PREVIOUS]",
      .function = kCodeOfFrame,
      .position = "[frame + FRAME_INSTRUCTION] - function - CODE_BYTECODE",
      .stack_address = "u8[frame + FRAME_OWNER] >= OWNED_BY_C ? frame : 0",
      .name = TextOf("CODE_NAME"),
      .file = TextOf("CODE_FILE"),
      .first_line = "i32[function + CODE_FIRST_LINE]",
      .line = kLineAtPosition,
  };
  AddStableOffsets(chain.constants);
  // A function that is edited and loaded again may have the same address and name, but other lines.
  chain.identity = chain.name + chain.file + chain.first_line +
                   " << 32 | [[function + CODE_LINE_TABLE] + OBJECT_SIZE]";

  // A string that is not ASCII has a larger header, which 3.11 ends with a further word.
  chain.constants.push_back({"COMPACT_DATA", layout->minor_version == 11 ? 72U : 56U});
  if (layout->minor_version == 12)
    chain.head = kFindThreadState + NewestFrameByCFrames("u8[entry + FRAME_OWNER] >= OWNED_BY_C");
  if (layout->minor_version == 11) {
    // This version has no frames on the machine stack, but flags the one that each entry began
    // with.
    chain.head = kFindThreadState + NewestFrameByCFrames("u8[entry + FRAME_IS_ENTRY]");
    chain.stack_address = R"(
      if (u8[frame + FRAME_IS_ENTRY]) { entry = cframe; cframe = [cframe + CFRAME_PREVIOUS]; entry })";
  }
  return chain;
}

}  // namespace vmp::cpython_adapter
