#include "codemap/pdata/prologue.h"

#include <bit>

namespace vmp::pdata {
namespace {

// Undoes a prologue, one code at a time. A depth is a distance above the stack pointer as it was at
// the end of the prologue.
class PrologueReader {
 public:
  // Skips the codes of the instructions that end after `offset`.
  bool Undo(const UnwindInfoHeader& header, std::span<const uint16_t> codes, size_t offset) {
    while (!codes.empty()) {
      const auto code = std::bit_cast<UnwindCode>(codes[0]);
      const size_t length = LengthOf(code, header);
      if (length == 0 || length > codes.size()) return false;
      int64_t number = 0;
      if (length == 2) number = int64_t{codes[1]} * kWordSize;
      if (length > 2) number = int64_t{codes[2]} << 16 | codes[1];
      if (code.end_in_prologue <= offset && !Undo(header, code, number)) return false;
      codes = codes.subspan(length);
    }
    return true;
  }

  std::optional<BuiltFrame> Finish() {
    // The CPU pushes five words at an interrupt: rip, cs, the flags, rsp and ss.
    const int32_t above = has_machine_frame_ ? 5 * kWordSize : kWordSize;
    const int64_t cfa_depth = depth_ + above;
    if (cfa_depth > kLargestFrame) return std::nullopt;

    UnwindRule& rule = frame_.rule;
    rule.provenance = Provenance::kCompiler;
    rule.cfa = Cfa::At(base_, static_cast<int32_t>(cfa_depth - base_depth_));
    rule.return_address = Location::AtCfa(-above);
    for (size_t i = 0; i < saved_.size(); ++i) {
      const auto& saved = saved_[i];
      if (!saved) continue;
      const int64_t depth = saved->offset + (saved->is_pushed ? 0 : saves_depth_);
      if (depth > kLargestFrame || i == Raw(cpu::kStackPointer)) return std::nullopt;
      rule.registers[i] = Location::AtCfa(static_cast<int32_t>(depth - cfa_depth));
    }
    rule.signal_frame = has_machine_frame_;
    if (has_machine_frame_)
      rule.registers[Raw(cpu::kStackPointer)] = Location::AtCfa(-2 * kWordSize);
    return frame_;
  }

 private:
  static constexpr int64_t kLargestFrame = int64_t{1} << 30;

  struct Slot {
    int64_t offset;  // A depth if it was pushed, and otherwise from `saves_depth_`.
    bool is_pushed;
  };

  // How many codes an operation takes up, or zero if it is unknown.
  static size_t LengthOf(UnwindCode code, const UnwindInfoHeader& header) {
    switch (code.operation) {
      case Operation::kPush:
      case Operation::kAllocateSmall:
      case Operation::kSetFrameRegister:
      case Operation::kPushMachineFrame:
        return 1;
      case Operation::kEpilogue:
        return header.version >= 2 ? 1 : 0;
      case Operation::kAllocateLarge:
        return code.operand == 0 ? 2 : 3;
      case Operation::kSave:
      case Operation::kSaveVector:
        return 2;
      case Operation::kSaveFar:
      case Operation::kSaveVectorFar:
        return 3;
    }
    return 0;
  }

  bool Undo(const UnwindInfoHeader& header, UnwindCode code, int64_t number) {
    const Register reg = kRegisterByNumber[code.operand];
    switch (code.operation) {
      case Operation::kPush:
        if (frame_.push_count == frame_.pushes.size()) return false;
        frame_.pushes[frame_.push_count++] = reg;
        saved_[Raw(reg)] = {depth_, true};
        depth_ += kWordSize;
        break;
      case Operation::kAllocateSmall:
        number = int64_t{code.operand + 1} * kWordSize;
        [[fallthrough]];
      case Operation::kAllocateLarge:
        frame_.allocated_bytes += number;
        depth_ += number;
        break;
      case Operation::kSetFrameRegister:
        base_ = kRegisterByNumber[header.frame_register];
        base_depth_ = depth_ + int64_t{header.frame_offset} * kFrameOffsetUnit;
        saves_depth_ = depth_;
        return header.frame_register != 0;
      case Operation::kSave:
      case Operation::kSaveFar:
        saved_[Raw(reg)] = {number, false};
        break;
      case Operation::kPushMachineFrame:
        has_machine_frame_ = true;
        depth_ += code.operand != 0 ? kWordSize : 0;  // Some interrupts push an error code too.
        break;
      default:  // Rules have no vector registers, and epilogues are found in the code.
        break;
    }
    return true;
  }

  BuiltFrame frame_;
  int64_t depth_ = 0;
  Register base_ = cpu::kStackPointer;
  int64_t base_depth_ = 0;
  int64_t saves_depth_ = 0;
  std::array<std::optional<Slot>, cpu::kRegisterCount> saved_;
  bool has_machine_frame_ = false;
};

}  // namespace

std::optional<BuiltFrame> ReadFrame(const ImageBytes& image, RuntimeFunction function,
                                    Rva address) {
  constexpr int kLongestChain = 32;
  PrologueReader reader;
  std::optional<bool> is_in_prologue;
  for (int link = 0; link < kLongestChain; ++link) {
    if ((Raw(function.unwind_info) & 1) != 0) {
      if (!image.ReadInto(Rva{Raw(function.unwind_info) - 1}, function)) break;
      continue;
    }
    UnwindInfoHeader header{};
    std::array<uint16_t, UINT8_MAX> codes;
    const Rva codes_at = function.unwind_info + sizeof header;
    if (!image.ReadInto(function.unwind_info, header) || header.version < 1 || header.version > 2 ||
        !image.Read(codes_at, {reinterpret_cast<uint8_t*>(codes.data()),
                               header.code_count * sizeof(UnwindCode)}))
      break;

    // The prologues further along the chain have run to their ends.
    const size_t offset = is_in_prologue ? SIZE_MAX : address - function.begin;
    const bool is_partial = offset < header.prologue_size;
    is_in_prologue = is_in_prologue.value_or(is_partial);
    if (!reader.Undo(header, std::span(codes).first(header.code_count),
                     is_partial ? offset : SIZE_MAX))
      break;

    if ((header.flags & UnwindInfoHeader::kIsChained) == 0) {
      std::optional<BuiltFrame> frame = reader.Finish();
      if (!frame) break;
      frame->is_in_prologue = *is_in_prologue;
      frame->entry = function.begin;
      return frame;
    }
    const size_t padded_count = header.code_count + header.code_count % 2U;
    if (!image.ReadInto(codes_at + padded_count * sizeof(UnwindCode), function)) break;
  }
  return std::nullopt;
}

}  // namespace vmp::pdata
