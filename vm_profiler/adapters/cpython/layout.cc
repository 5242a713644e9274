#include "vm_profiler/adapters/cpython/layout.h"

#include <algorithm>
#include <array>

namespace vmp::cpython_adapter {
namespace {

constexpr int kOldestMinorVersion = 11;
constexpr int kNewestMinorVersion = 14;
// From this version on, _PyRuntime begins with a table of offsets for debuggers, since they may
// change in any release.
constexpr int kFirstWithDebugOffsets = 13;
constexpr size_t kFreeThreadedInDebugOffsets = 16;
constexpr size_t kBasicSizeInType = 32;

struct Member {
  const char* name;
  // By minor version: the offset itself, or else where in the table for debuggers to find it. Zero
  // is given for a member that the version lacks.
  std::array<uint16_t, kNewestMinorVersion - kOldestMinorVersion + 1> place;
};
constexpr auto kMembers = std::to_array<Member>({
    {"STATE_THREAD_ID", {152, 136, 192, 216}},
    {"STATE_FRAME", {56, 56, 184, 208}},  // Before 3.13 it leads to a _PyCFrame.
    {"CFRAME_FRAME", {8, 0, 0, 0}},
    {"CFRAME_PREVIOUS", {16, 8, 0, 0}},
    {"FRAME_PREVIOUS", {48, 8, 232, 256}},
    {"FRAME_CODE", {32, 0, 240, 264}},
    {"FRAME_INSTRUCTION", {56, 56, 248, 272}},
    {"FRAME_IS_ENTRY", {68, 0, 0, 0}},
    {"FRAME_OWNER", {69, 70, 264, 288}},
    {"CODE_FILE", {112, 112, 280, 320}},
    {"CODE_NAME", {128, 128, 296, 336}},  // The qualified one.
    {"CODE_LINE_TABLE", {136, 136, 304, 344}},
    {"CODE_FIRST_LINE", {72, 68, 312, 352}},
    {"CODE_BYTECODE", {184, 192, 344, 384}},
    {"ASCII_DATA", {48, 40, 560, 640}},
});

Error DoesNotFit(const std::string& why) {
  return InvalidArgument("Python functions do not show, since " + why);
}

class LayoutReader {
 public:
  explicit LayoutReader(Process& process) : process_(process) {}

  Result<Layout> Read() {
    Result<Layout> layout = ReadUnchecked();
    if (has_failed_) return Error{ErrorCode::kSystem, "CPython's memory cannot be read"};
    return layout;
  }

 private:
  template <typename Value = uint64_t>
  Value Load(Address address) {
    Value value{};
    has_failed_ |= !process_.Read(address, {reinterpret_cast<char*>(&value), sizeof value});
    return value;
  }

  Result<Layout> ReadUnchecked() {
    const Address version_symbol = process_.Find("Py_Version");  // It came with 3.11.
    const uint64_t version = version_symbol != Address() ? Load(version_symbol) : 0;
    layout_.minor_version = static_cast<int>(version >> 16 & 0xff);
    if (version >> 24 != 3 || layout_.minor_version < kOldestMinorVersion ||
        layout_.minor_version > kNewestMinorVersion)
      return DoesNotFit("this is not one of CPython 3.11 to 3.14");

    const Address runtime = process_.Find("_PyRuntime");
    const Address code_type = process_.Find("PyCode_Type");
    if (runtime == Address() || code_type == Address())
      return DoesNotFit("this CPython does not export _PyRuntime and PyCode_Type");
    const bool has_debug_offsets = layout_.minor_version >= kFirstWithDebugOffsets;
    if (has_debug_offsets && Load(runtime + kFreeThreadedInDebugOffsets) != 0)
      return DoesNotFit("this is a free-threaded build of CPython");
    for (const auto& [name, places] : kMembers) {
      const uint16_t place =
          places[static_cast<size_t>(layout_.minor_version - kOldestMinorVersion)];
      layout_.offsets.push_back(
          {name, has_debug_offsets && place != 0 ? Load(runtime + place) : place});
    }
    // A code object ends in its bytecode, so its size would show any change to what comes before.
    const auto bytecode =
        std::ranges::find(layout_.offsets, "CODE_BYTECODE", &FrameChain::Constant::name);
    if (Load(code_type + kBasicSizeInType) != bytecode->value)
      return DoesNotFit("this build of CPython lays its objects out in an unknown way");
    if (!ReadThreadLayout()) return DoesNotFit("the C library is not glibc 2.34 or later");
    return layout_;
  }

  // glibc describes its thread descriptor for debuggers. A member has a size, a count and an
  // offset.
  bool ReadThreadLayout() {
    const Address member = process_.Find("_thread_db_pthread_specific");
    const Address size = process_.Find("_thread_db_sizeof_pthread");
    if (member == Address() || size == Address()) return false;
    layout_.offsets.push_back({"PTHREAD_SPECIFIC", Load<uint32_t>(member + 2 * sizeof(uint32_t))});
    layout_.offsets.push_back({"PTHREAD_SIZE", Load<uint32_t>(size)});
    return true;
  }

  Process& process_;
  Layout layout_;
  bool has_failed_ = false;
};

}  // namespace

Result<Layout> ReadLayout(Process& process) { return LayoutReader(process).Read(); }

}  // namespace vmp::cpython_adapter
