#include <capstone/capstone.h>

#include <algorithm>

#include "codemap/internal/decoder_aarch64.h"
#include "vm_profiler/platform/instruction.h"
#include "vm_profiler/platform/mapping.h"

// NOLINTNEXTLINE(*-reserved-identifier): glibc has it from 2.35 on.
extern "C" [[gnu::weak]] const ptrdiff_t __rseq_offset;

namespace vmp::internal {
namespace {

using aarch64::Decoded;
using aarch64::kInstructionSize;
using aarch64::Word;
using Kind = InstructionEffect::Kind;

std::optional<Cell> CellFor(std::optional<Register> reg) {
  return reg ? std::optional(CellOf(*reg)) : std::nullopt;
}

// `rseq_cs`, in the area that glibc registers for the calling thread.
Address CurrentSequenceField() {
  return &__rseq_offset != nullptr ? Address::Of(__builtin_thread_pointer()) + __rseq_offset + 8
                                   : Address();
}

// An index may be scaled or extended. Code that moves return addresses has no use for one.
void NoteTransfer(const Decoded& in, const Registers& before, InstructionEffect& effect) {
  if (!in.base || in.is_indexed) return;
  const Address address = before.Get(*in.base).value_or(Address()) + in.offset;
  if (IsRegister(CellAt(address))) return;
  effect.source = CellAt(address);
  effect.destination = CellFor(in.first);
  effect.second_source = CellAt(address + kWordSize);
  effect.second_destination = CellFor(in.second);
  if (in.kind == Decoded::Kind::kLoad) return;
  std::swap(effect.source, effect.destination);
  std::swap(effect.second_source, effect.second_destination);
  effect.written_memory = {address, in.bytes};
  // The kernel would take each copy to be outside the sequence, and never restart it.
  if (address == CurrentSequenceField())
    effect.why_it_cannot_be_stepped = "the function enters a restartable sequence";
}

InstructionEffect EffectOf(Word word, const Registers& before) {
  const Decoded in = aarch64::Decode(word);
  InstructionEffect effect{.next = before.pc() + kInstructionSize, .written_registers = in.written};
  switch (in.kind) {
    case Decoded::Kind::kCall:
      effect.kind = Kind::kCall;
      effect.destination = CellOf(Register::kX30);
      break;
    case Decoded::Kind::kReturn:
    case Decoded::Kind::kJump:
      effect.kind = in.kind == Decoded::Kind::kReturn ? Kind::kReturn : Kind::kJump;
      effect.source = CellFor(in.base);
      break;
    case Decoded::Kind::kSystemCall:
      effect.kind = Kind::kSystemCall;
      effect.is_unsafe_to_step = true;
      break;
    case Decoded::Kind::kTrap:
    case Decoded::Kind::kInvalid:
      effect.why_it_cannot_be_stepped = "the function traps";
      break;
    case Decoded::Kind::kAdd:
      effect.moves_stack_elsewhere = in.first == Register::kSp && in.base != Register::kSp;
      if (in.offset != 0) break;
      effect.source = CellFor(in.base);
      effect.destination = CellFor(in.first);
      break;
    case Decoded::Kind::kLoad:
    case Decoded::Kind::kStore:
      NoteTransfer(in, before, effect);
      break;
    default:
      break;
  }
  return effect;
}

std::optional<Word> TryCopyWord(Address address) {
  std::array<uint8_t, kInstructionSize> bytes{};
  return TryCopyMemory(address, bytes) ? std::optional(aarch64::WordAt(bytes.data()))
                                       : std::nullopt;
}

}  // namespace

InstructionEffect DecodeEffect(const Registers& before) {
  return EffectOf(aarch64::WordAt(before.pc().As<void>()), before);
}

std::optional<InstructionEffect> TryDecodeEffect(const Registers& before) {
  const std::optional<Word> word = TryCopyWord(before.pc());
  return word ? std::optional(EffectOf(*word, before)) : std::nullopt;
}

bool FollowsACall(Address address) {
  const std::optional<Word> word = TryCopyWord(address - kInstructionSize);
  return word && aarch64::Decode(*word).kind == Decoded::Kind::kCall;
}

InstructionBytes CopyInstruction(Address address) {
  InstructionBytes copy;
  copy.size =
      static_cast<uint8_t>(InstructionSize({address.As<const uint8_t>(), kInstructionSize}));
  std::copy_n(address.As<const uint8_t>(), copy.size, copy.bytes.begin());
  return copy;
}

size_t InstructionSize(std::span<const uint8_t> code) {
  const bool is_valid =
      code.size() >= kInstructionSize &&
      aarch64::Decode(aarch64::WordAt(code.data())).kind != Decoded::Kind::kInvalid;
  return is_valid ? kInstructionSize : 0;
}

std::string Disassemble(std::span<const uint8_t> code, CodeOffset offset) {
  if (InstructionSize(code) == 0) return "(not an instruction)";
  // For one that is newer than Capstone.
  std::string text = ".inst " + ToHex(Raw(aarch64::WordAt(code.data())));
  csh capstone = 0;
  if (cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &capstone) != CS_ERR_OK) return text;
  if (cs_insn* decoded = nullptr;
      cs_disasm(capstone, code.data(), kInstructionSize, Raw(offset), 1, &decoded) == 1) {
    text = decoded->mnemonic;
    if (decoded->op_str[0] != '\0') text.append(" ").append(decoded->op_str);
    cs_free(decoded, 1);
  }
  cs_close(&capstone);
  return text;
}

}  // namespace vmp::internal
