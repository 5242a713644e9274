#include <Zydis/Zydis.h>

#include <algorithm>
#include <tuple>

#include "vm_profiler/platform/instruction.h"
#include "vm_profiler/platform/mapping.h"

namespace vmp::internal {
namespace {

using enum Register;
using Kind = InstructionEffect::Kind;

struct Decoded {
  bool From(std::span<const uint8_t> code) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &instruction, operands.data()));
  }
  // Zydis reads no further than the instruction goes, so the next page need not be mapped.
  bool From(Address code) { return From({code.As<const uint8_t>(), ZYDIS_MAX_INSTRUCTION_LENGTH}); }

  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
};

// The general register that `part` is all or a part of.
std::optional<Register> WholeRegister(ZydisRegister part) {
  static constexpr std::array kByEncoding = {kRax, kRcx, kRdx, kRbx, kRsp, kRbp, kRsi, kRdi,
                                             kR8,  kR9,  kR10, kR11, kR12, kR13, kR14, kR15};
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return std::nullopt;
  return kByEncoding[whole - ZYDIS_REGISTER_RAX];
}

// None for thread-local and global memory, which is not the stack.
std::optional<Address> AddressOf(const ZydisDecodedOperand& operand, const Registers& registers) {
  if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.type != ZYDIS_MEMOP_TYPE_MEM ||
      operand.mem.segment == ZYDIS_REGISTER_FS || operand.mem.segment == ZYDIS_REGISTER_GS ||
      operand.mem.base == ZYDIS_REGISTER_RIP) {
    return std::nullopt;
  }
  const auto value = [&registers](ZydisRegister name) {
    const std::optional<Register> reg = WholeRegister(name);
    return reg ? registers.Get(*reg).value_or(Address()) : Address();
  };
  const Address address = value(operand.mem.base) +
                          value(operand.mem.index).value() * operand.mem.scale +
                          operand.mem.disp.value;
  if (IsRegister(CellAt(address))) return std::nullopt;
  return address;
}

std::optional<Cell> WordCellOf(const ZydisDecodedOperand& operand, const Registers& registers) {
  if (operand.size != 64) return std::nullopt;
  if (const auto address = AddressOf(operand, registers)) return CellAt(*address);
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return std::nullopt;
  const std::optional<Register> reg = WholeRegister(operand.reg.value);
  return reg ? std::optional(CellOf(*reg)) : std::nullopt;
}

void NoteWrites(const Decoded& decoded, const Registers& before, InstructionEffect& effect) {
  for (const auto& operand : std::span(decoded.operands).first(decoded.instruction.operand_count)) {
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) continue;
    if (const auto address = AddressOf(operand, before)) {
      // Zydis gives the slot of a push as [rsp], meaning the stack pointer afterwards.
      const bool is_push = operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
                           operand.mem.base == ZYDIS_REGISTER_RSP;
      const size_t size = operand.size / 8U;
      effect.written_memory = {*address - (is_push ? size : 0), size};
    } else if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
      if (const auto reg = WholeRegister(operand.reg.value)) {
        effect.written_registers |= uint64_t{1} << Raw(*reg);
      }
    }
  }
}

bool MovesStackElsewhere(const Decoded& decoded) {
  const ZydisMnemonic mnemonic = decoded.instruction.mnemonic;
  const auto& [to, from] = std::tie(decoded.operands[0], decoded.operands[1]);
  return (mnemonic == ZYDIS_MNEMONIC_MOV ||
          (mnemonic == ZYDIS_MNEMONIC_LEA && from.mem.base != ZYDIS_REGISTER_RSP)) &&
         to.type == ZYDIS_OPERAND_TYPE_REGISTER && to.reg.value == ZYDIS_REGISTER_RSP;
}

bool IsUnsafeToStep(const ZydisDecodedInstruction& instruction) {
  return instruction.meta.category == ZYDIS_CATEGORY_SYSCALL ||
         instruction.meta.category == ZYDIS_CATEGORY_INTERRUPT ||
         instruction.mnemonic == ZYDIS_MNEMONIC_PUSHFQ ||
         instruction.mnemonic == ZYDIS_MNEMONIC_POPFQ;
}

InstructionEffect EffectOf(const Decoded& decoded, const Registers& before) {
  InstructionEffect effect{.next = before.pc() + decoded.instruction.length,
                           .moves_stack_elsewhere = MovesStackElsewhere(decoded),
                           .is_unsafe_to_step = IsUnsafeToStep(decoded.instruction)};
  NoteWrites(decoded, before, effect);

  const auto operand = [&](size_t index) { return WordCellOf(decoded.operands[index], before); };
  const Cell top = CellAt(before.sp());
  const Cell below_top = CellAt(before.sp() - kWordSize);
  const auto set = [&effect](Kind kind, std::optional<Cell> from, std::optional<Cell> to) {
    effect.kind = kind;
    effect.source = from;
    effect.destination = to;
  };
  switch (decoded.instruction.mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
      set(Kind::kCall, {}, below_top);
      break;
    case ZYDIS_MNEMONIC_RET:
      set(Kind::kReturn, top, {});
      break;
    case ZYDIS_MNEMONIC_JMP:
      set(Kind::kJump, operand(0), {});
      break;
    case ZYDIS_MNEMONIC_SYSCALL:
      set(Kind::kSystemCall, {}, {});
      break;
    case ZYDIS_MNEMONIC_PUSH:
      set(Kind::kOther, operand(0), below_top);
      break;
    case ZYDIS_MNEMONIC_POP:
      set(Kind::kOther, top, operand(0));
      break;
    case ZYDIS_MNEMONIC_MOV:
      set(Kind::kOther, operand(1), operand(0));
      break;
    default:
      break;
  }
  return effect;
}

}  // namespace

InstructionEffect DecodeEffect(const Registers& before) {
  Decoded decoded;
  return decoded.From(before.pc()) ? EffectOf(decoded, before) : InstructionEffect();
}

std::optional<InstructionEffect> TryDecodeEffect(const Registers& before) {
  constexpr size_t kPageSize = 4096;
  std::array<uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> bytes;
  std::span<uint8_t> code = bytes;
  if (!TryCopyMemory(before.pc(), code)) {
    code = code.first(std::min(code.size(), kPageSize - before.pc().value() % kPageSize));
    if (!TryCopyMemory(before.pc(), code)) return std::nullopt;
  }
  Decoded decoded;
  return decoded.From(code) ? std::optional(EffectOf(decoded, before)) : std::nullopt;
}

bool FollowsACall(Address address) {
  std::array<uint8_t, 8> before;
  if (!TryCopyMemory(address - before.size(), before)) return false;
  Decoded decoded;
  for (size_t size = 2; size <= before.size(); ++size) {
    if (decoded.From(std::span(before).last(size)) &&
        decoded.instruction.mnemonic == ZYDIS_MNEMONIC_CALL && decoded.instruction.length == size)
      return true;
  }
  return false;
}

InstructionBytes CopyInstruction(Address address) {
  InstructionBytes copy;
  if (Decoded decoded; decoded.From(address)) {
    copy.size = decoded.instruction.length;
    std::copy_n(address.As<const uint8_t>(), copy.size, copy.bytes.begin());
  }
  return copy;
}

size_t InstructionSize(std::span<const uint8_t> code) {
  Decoded decoded;
  return decoded.From(code) ? decoded.instruction.length : 0;
}

std::string Disassemble(std::span<const uint8_t> code, CodeOffset offset) {
  Decoded decoded;
  if (!decoded.From(code)) return "(not an instruction)";
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                            static_cast<ZyanUPointer>(ZYDIS_PADDING_DISABLED));
  std::array<char, 128> text{};
  ZydisFormatterFormatInstruction(&formatter, &decoded.instruction, decoded.operands.data(),
                                  decoded.instruction.operand_count_visible, text.data(),
                                  text.size(), Raw(offset), nullptr);
  return text.data();
}

}  // namespace vmp::internal
