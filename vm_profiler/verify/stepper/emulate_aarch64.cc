#include "vm_profiler/verify/stepper/emulate_aarch64.h"

#include <atomic>
#include <utility>

namespace vmp::internal::aarch64 {
namespace {

using Kind = Decoded::Kind;
constexpr uint32_t kZeroRegister = 31;

uint64_t Read(const mcontext_t& registers, uint32_t number) {
  return number == kZeroRegister ? 0 : registers.regs[number];
}

void Write(mcontext_t& registers, uint32_t number, uint64_t value) {
  if (number != kZeroRegister) registers.regs[number] = value;
}

bool ConditionHolds(uint32_t condition, uint64_t flags) {
  const bool negative = (flags >> 31 & 1) != 0;
  const bool zero = (flags >> 30 & 1) != 0;
  const bool carry = (flags >> 29 & 1) != 0;
  const bool overflow = (flags >> 28 & 1) != 0;
  // Each odd condition is the opposite of the one before it.
  const std::array holds = {zero,
                            carry,
                            negative,
                            overflow,
                            carry && !zero,
                            negative == overflow,
                            negative == overflow && !zero};
  return holds[condition / 2] != (condition % 2 != 0);
}

// Evaluates b.cond, cbz, cbnz, tbz or tbnz.
bool IsTaken(Word word, const mcontext_t& registers) {
  if (Bits(word, 30, 30) != 0) return ConditionHolds(Bits(word, 3, 0), registers.pstate);
  uint64_t tested = Bits(word, 31, 31) != 0 ? UINT64_MAX : UINT32_MAX;
  if (Bits(word, 25, 25) != 0)
    tested = uint64_t{1} << (Bits(word, 31, 31) * 32 + Bits(word, 23, 19));
  return ((Read(registers, Bits(word, 4, 0)) & tested) != 0) == (Bits(word, 24, 24) != 0);
}

template <typename Number>
bool CompareAndSwapAs(Address address, __uint128_t expected, __uint128_t wanted) {
  auto old = static_cast<Number>(expected);
  return std::atomic_ref(*address.As<Number>())
      .compare_exchange_strong(old, static_cast<Number>(wanted));
}

// This is written in assembly because std::atomic takes a lock for 16 bytes, which a signal handler
// must not.
bool CompareAndSwapPair(Address address, __uint128_t expected, __uint128_t wanted) {
  uint64_t low = 0;
  uint64_t high = 0;
  uint64_t failed = 1;
  asm volatile(
      "ldaxp %0, %1, [%3]\n cmp %0, %4\n ccmp %1, %5, #0, eq\n b.ne 1f\n stlxp %w2, %6, %7, [%3]\n "
      "1:"
      : "=&r"(low), "=&r"(high), "+&r"(failed)
      : "r"(address.value()), "r"(static_cast<uint64_t>(expected)),
        "r"(static_cast<uint64_t>(expected >> 64)), "r"(static_cast<uint64_t>(wanted)),
        "r"(static_cast<uint64_t>(wanted >> 64))
      : "cc", "memory");
  return failed == 0;
}

bool CompareAndSwap(Address address, size_t bytes, __uint128_t expected, __uint128_t wanted) {
  switch (bytes) {
    case 1:
      return CompareAndSwapAs<uint8_t>(address, expected, wanted);
    case 2:
      return CompareAndSwapAs<uint16_t>(address, expected, wanted);
    case 4:
      return CompareAndSwapAs<uint32_t>(address, expected, wanted);
    case 8:
      return CompareAndSwapAs<uint64_t>(address, expected, wanted);
    default:
      return CompareAndSwapPair(address, expected, wanted);
  }
}

// The emulated load is not atomic. If it reads a torn value, the store fails and the program tries
// again.
void EmulateExclusive(Word word, const Decoded& in, mcontext_t& registers,
                      Reservation& reservation) {
  const Address address(in.base == Register::kSp ? registers.sp : registers.regs[Bits(word, 9, 5)]);
  const bool is_pair = Bits(word, 21, 21) != 0;
  const int bits_each = in.bytes * (is_pair ? 4 : 8);
  const uint64_t mask = UINT64_MAX >> (64 - bits_each);
  const uint32_t first = Bits(word, 4, 0);
  const uint32_t second = is_pair ? Bits(word, 14, 10) : kZeroRegister;
  if (in.kind == Kind::kLoad) {
    reservation = {address};
    std::memcpy(&reservation.value, address.As<void>(), in.bytes);
    std::atomic_thread_fence(std::memory_order_acquire);
    Write(registers, first, static_cast<uint64_t>(reservation.value) & mask);
    Write(registers, second, static_cast<uint64_t>(reservation.value >> bits_each));
    return;
  }
  const __uint128_t wanted =
      __uint128_t{Read(registers, second) & mask} << bits_each | (Read(registers, first) & mask);
  const Reservation held = std::exchange(reservation, {});
  const bool stored =
      held.address == address && CompareAndSwap(address, in.bytes, held.value, wanted);
  Write(registers, Bits(word, 20, 16), stored ? 0 : 1);
}

}  // namespace

bool Emulate(Word word, const Decoded& in, mcontext_t& registers, Reservation& reservation) {
  const Address pc(registers.pc);
  Address next = pc + kInstructionSize;
  if (in.kind == Kind::kCall || in.kind == Kind::kJump || in.kind == Kind::kReturn) {
    // A branch that would authenticate its target only has the signature stripped.
    const Address target =
        in.base ? cpu::StripSignature(Address(registers.regs[Raw(*in.base)])) : pc + in.offset;
    if (in.kind == Kind::kCall) registers.regs[Raw(Register::kX30)] = next.value();
    next = target;
  } else if (in.kind == Kind::kBranch) {
    if (IsTaken(word, registers)) next = pc + in.offset;
  } else if (in.kind == Kind::kAddress) {
    constexpr size_t kPageSize = 4096;  // adrp uses this size, whatever the system's is.
    Write(registers, Bits(word, 4, 0),
          (pc + in.offset - (in.is_page ? pc.value() % kPageSize : 0)).value());
  } else if (in.is_exclusive) {
    EmulateExclusive(word, in, registers, reservation);
  } else {
    return false;
  }
  registers.pc = next.value();
  return true;
}

}  // namespace vmp::internal::aarch64
