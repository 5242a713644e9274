// The unwind data of Windows on x86-64: an image's .pdata and .xdata sections, or the same tables
// as a JIT gives them to RtlAddFunctionTable.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "codemap/cpu.h"

namespace vmp::pdata {

// A relative virtual address: an offset from the base of an image or of a JIT's table.
enum class Rva : uint32_t {};

constexpr Rva operator+(Rva start, size_t bytes) { return static_cast<Rva>(Raw(start) + bytes); }
constexpr size_t operator-(Rva end, Rva start) { return Raw(end) - Raw(start); }

// One entry of .pdata, laid out as Windows' RUNTIME_FUNCTION.
struct RuntimeFunction {
  size_t size() const { return end - begin; }

  Rva begin{};
  Rva end{};
  Rva unwind_info{};  // With its low bit set, it leads to another RuntimeFunction instead.
};

// The start of an UNWIND_INFO. Its codes follow, padded to an even number. They describe the
// prologue backwards.
struct UnwindInfoHeader {
  // After the codes comes the RuntimeFunction of the code that built the rest of the frame.
  static constexpr uint8_t kIsChained = 4;

  uint8_t version : 3;
  uint8_t flags : 5;
  uint8_t prologue_size;
  uint8_t code_count;
  uint8_t frame_register : 4;  // Zero for none.
  uint8_t frame_offset : 4;    // In units of kFrameOffsetUnit.
};
inline constexpr int32_t kFrameOffsetUnit = 16;

enum class Operation : uint8_t {
  kPush = 0,
  kAllocateLarge = 1,
  kAllocateSmall = 2,
  kSetFrameRegister = 3,
  kSave = 4,
  kSaveFar = 5,
  kEpilogue = 6,
  kSaveVector = 8,
  kSaveVectorFar = 9,
  kPushMachineFrame = 10,
};

// Some operations take the next one or two codes for a number.
struct UnwindCode {
  uint8_t end_in_prologue;  // The offset of the instruction after the one that it describes.
  Operation operation : 4;
  uint8_t operand : 4;
};

// The format numbers registers as instructions do, and not as DWARF does.
inline constexpr std::array kRegisterByNumber = {
    Register::kRax, Register::kRcx, Register::kRdx, Register::kRbx, Register::kRsp, Register::kRbp,
    Register::kRsi, Register::kRdi, Register::kR8,  Register::kR9,  Register::kR10, Register::kR11,
    Register::kR12, Register::kR13, Register::kR14, Register::kR15};

// The code and the unwind data that a table's addresses refer to. Neither is trusted.
class ImageBytes {
 public:
  // Fails rather than fault.
  virtual bool Read(Rva from, std::span<uint8_t> to) const = 0;

  template <typename Value>
  bool ReadInto(Rva from, Value& value) const {
    return Read(from, {reinterpret_cast<uint8_t*>(&value), sizeof value});
  }

 protected:
  ~ImageBytes() = default;
};

}  // namespace vmp::pdata
