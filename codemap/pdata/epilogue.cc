#include "codemap/pdata/epilogue.h"

#include <algorithm>

namespace vmp::pdata {
namespace {

using Bytes = std::span<const uint8_t>;

constexpr uint8_t kRexB = 0x41, kRexW = 0x48, kPop = 0x58, kIndirect = 0xff;

// The three fields of a ModRM byte.
int ModeOf(uint8_t modrm) { return modrm >> 6; }
int MiddleOf(uint8_t modrm) { return modrm >> 3 & 7; }
int LastOf(uint8_t modrm) { return modrm & 7; }
constexpr int kRspNumber = 4;

// The size of a ModRM byte and of the addressing bytes that follow it.
size_t OperandSize(Bytes operand) {
  const int mode = ModeOf(operand[0]);
  if (mode == 3) return 1;
  const bool has_index_byte = LastOf(operand[0]) == 4;
  const int base = LastOf(has_index_byte && operand.size() > 1 ? operand[1] : operand[0]);
  size_t displacement = mode == 2 || base == 5 ? 4 : 0;
  if (mode == 1) displacement = 1;
  return (has_index_byte ? 2 : 1) + displacement;
}

// If `code` begins with a pop, this removes that and returns its register.
std::optional<Register> TakePop(Bytes& code) {
  const size_t prefix = !code.empty() && code[0] == kRexB ? 1 : 0;
  if (code.size() <= prefix || (code[prefix] & ~7) != kPop) return std::nullopt;
  const Register reg = kRegisterByNumber[8 * prefix + (code[prefix] & 7U)];
  if (reg == cpu::kStackPointer) return std::nullopt;
  code = code.subspan(prefix + 1);
  return reg;
}

enum class Exit : uint8_t {
  kNone,
  kCertain,  // A return, or a jump with the REX.W prefix by which compilers mark a tail call.
  kJump,     // It leaves the function only if the frame has been taken down.
};

Exit ExitAt(Bytes code) {
  const auto byte = [code](size_t at) { return at < code.size() ? code[at] : uint8_t{0}; };
  const auto is_indirect_jump = [&](size_t at) {
    return byte(at) == kIndirect && MiddleOf(byte(at + 1)) == 4;
  };
  const bool has_repeat_prefix = byte(0) == 0xf2 || byte(0) == 0xf3;
  if (byte(has_repeat_prefix ? 1 : 0) == 0xc3) return Exit::kCertain;
  if (byte(0) == 0xc2 && byte(1) == 0 && byte(2) == 0) return Exit::kCertain;
  if ((byte(0) & ~7) == kRexW && is_indirect_jump(1)) return Exit::kCertain;
  const bool jumps =
      byte(0) == 0xe9 || byte(0) == 0xeb || is_indirect_jump(byte(0) == kRexB ? 1 : 0);
  return jumps ? Exit::kJump : Exit::kNone;
}

// Whether `code` is exactly one add, sub, lea or mov that sets rsp.
bool SetsStackPointer(Bytes code) {
  if ((code[0] & ~7) != kRexW) return false;
  const uint8_t modrm = code[2];
  const bool is_last_rsp = ModeOf(modrm) == 3 && LastOf(modrm) == kRspNumber && (code[0] & 1) == 0;
  const bool is_middle_rsp = MiddleOf(modrm) == kRspNumber && (code[0] & 4) == 0;
  const bool adds = is_last_rsp && (MiddleOf(modrm) == 0 || MiddleOf(modrm) == 5);
  switch (code[1]) {
    case 0x81:
      return adds && code.size() == 7;
    case 0x83:
      return adds && code.size() == 4;
    case 0x89:
      return is_last_rsp && code.size() == 3;
    case 0x8b:
    case 0x8d:
      return is_middle_rsp && code.size() == 2 + OperandSize(code.subspan(2));
    default:
      return false;
  }
}

bool EndsByFreeing(const BuiltFrame& frame, Bytes code) {
  if (frame.allocated_bytes == 0) return true;
  // A frame of one word may be popped into a scratch register.
  if (frame.allocated_bytes == kWordSize && !code.empty() && (code.back() & ~7) == kPop)
    return true;
  for (size_t size = 3; size <= std::min<size_t>(8, code.size()); ++size) {
    if (SetsStackPointer(code.last(size))) return true;
  }
  return false;
}

// Whether `code` ends by undoing all that the prologue did.
bool EndsByTakingDown(const BuiltFrame& frame, Bytes code) {
  for (size_t i = frame.push_count; i-- > 0;) {
    const size_t size = frame.pushes[i] >= Register::kR8 ? 2 : 1;
    if (code.size() < size) return false;
    if (Bytes pop = code.last(size); TakePop(pop) != frame.pushes[i]) return false;
    code = code.first(code.size() - size);
  }
  return EndsByFreeing(frame, code);
}

}  // namespace

bool MayEndInCall(Bytes code) {
  if (code.size() >= 5 && code[code.size() - 5] == 0xe8) return true;
  for (size_t size = 2; size <= std::min<size_t>(7, code.size()); ++size) {
    const Bytes call = code.last(size);
    if (call[0] == kIndirect && MiddleOf(call[1]) == 2 && size == 1 + OperandSize(call.subspan(1)))
      return true;
  }
  return false;
}

std::optional<UnwindRule> RuleInEpilogue(const BuiltFrame& frame, Bytes code, size_t at) {
  std::array<Register, cpu::kRegisterCount> pops{};
  size_t count = 0;
  Bytes rest = code.subspan(at);
  while (count < pops.size()) {
    const std::optional<Register> popped = TakePop(rest);
    if (!popped) break;
    pops[count++] = *popped;
  }

  const Exit exit = ExitAt(rest);
  if (exit == Exit::kNone) return std::nullopt;
  const bool is_whole = (frame.push_count > 0 || frame.allocated_bytes > 0) &&
                        count <= frame.push_count &&
                        EndsByTakingDown(frame, code.first(code.size() - rest.size()));
  if (!is_whole && (exit != Exit::kCertain || MayEndInCall(code.first(at + 1))))
    return std::nullopt;

  const auto cfa = static_cast<int32_t>(count + 1) * kWordSize;
  UnwindRule rule{.cfa = Cfa::At(cpu::kStackPointer, cfa),
                  .return_address = Location::AtCfa(-kWordSize),
                  .provenance = Provenance::kCompiler};
  for (size_t i = 0; i < count; ++i) {
    if (internal::IsCalleeSaved(pops[i]))
      rule.registers[Raw(pops[i])] = Location::AtCfa(static_cast<int32_t>(i) * kWordSize - cfa);
  }
  return rule;
}

}  // namespace vmp::pdata
