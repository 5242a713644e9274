// There is no trap flag. A thread runs a copy of each instruction instead, with a breakpoint after
// it, so the program's code is never written to and other threads do not notice.
#include <sys/mman.h>
#include <ucontext.h>

#include <atomic>
#include <utility>

#include "vm_profiler/platform/emulate_aarch64.h"
#include "vm_profiler/platform/single_step.h"
#include "vm_profiler/platform/step_traps.h"

// Stepping ends at the second one's `ret`, where the handler changes its result to true.
asm(R"(
  .pushsection .text
  .globl vmp_internal_start_stepping, vmp_internal_stop_stepping
  .hidden vmp_internal_start_stepping, vmp_internal_stop_stepping
  .balign 4

  .type vmp_internal_start_stepping, %function
vmp_internal_start_stepping:
  .cfi_startproc
  brk #0
  .cfi_endproc
  .size vmp_internal_start_stepping, . - vmp_internal_start_stepping

  .type vmp_internal_stop_stepping, %function
vmp_internal_stop_stepping:
  .cfi_startproc
  mov w0, #0
  ret
  .cfi_endproc
  .size vmp_internal_stop_stepping, . - vmp_internal_stop_stepping
  .popsection
)");

namespace vmp::internal {
namespace {

using aarch64::Decoded;
using aarch64::kInstructionSize;
using aarch64::Word;

// A hash table of code, in which each entry is one instruction and a breakpoint.
//
// Invariant: an entry is zero or final, so no thread can change what another is about to run. It is
// never unmapped, and has room for many times the distinct instructions of a large program.
class Copies {
 public:
  Status Map() {
    if (entries_ != nullptr) return {};
    // NOLINTNEXTLINE(*.MmapWriteExec): one thread may add an entry while another runs one.
    void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return SystemError("cannot map executable memory for stepping");
    if (uint64_t* none = nullptr;
        !entries_.compare_exchange_strong(none, static_cast<uint64_t*>(memory)))
      munmap(memory, kBytes);
    return {};
  }

  bool Contains(Address pc) const {
    return entries_ != nullptr && AddressRange{Address::Of(entries_.load()), kBytes}.Contains(pc);
  }

  // None if the table is full.
  std::optional<Address> Of(Word word) {
    const uint64_t wanted = uint64_t{kBreakpoint} << 32 | Raw(word);
    const size_t first = Raw(word) * 0x9e3779b1U >> (32 - kIndexBits);
    for (size_t i = first; i < first + kCount; ++i) {
      uint64_t* entry = entries_ + i % kCount;
      const std::atomic_ref code(*entry);
      uint64_t found = code.load();
      if (found == 0 && code.compare_exchange_strong(found, wanted)) found = wanted;
      if (found != wanted) continue;
      // Each time, since the thread that wrote it may not have got this far.
      __builtin___clear_cache(reinterpret_cast<char*>(entry), reinterpret_cast<char*>(entry + 1));
      return Address::Of(entry);
    }
    return std::nullopt;
  }

 private:
  static constexpr uint32_t kBreakpoint = 0xd4200000;
  static constexpr size_t kIndexBits = 20, kCount = size_t{1} << kIndexBits, kBytes = 8 * kCount;

  std::atomic<uint64_t*> entries_{nullptr};
};

constinit Copies copies;

// Of the instruction whose copy is running, or has been interrupted by a handler of the program's.
struct Displaced {
  Address next;                        // Zero if there is none.
  std::optional<uint64_t> callers_x0;  // If that was borrowed.
  aarch64::Reservation reservation;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Displaced displaced;

mcontext_t& RegistersOf(void* ucontext) { return static_cast<ucontext_t*>(ucontext)->uc_mcontext; }

// Turns a load from near the instruction into one through a register, which it sets.
Word RedirectLiteralLoad(Word word, const Decoded& in, mcontext_t& registers) {
  static constexpr std::array<uint32_t, 3> kGeneral = {0xb9400000, 0xf9400000, 0xb9800000};
  static constexpr std::array<uint32_t, 3> kVector = {0xbd400000, 0xfd400000, 0x3dc00000};
  const uint32_t target = aarch64::Bits(word, 4, 0);
  const uint32_t base = in.written != 0 ? target : 0;
  if (in.written == 0) displaced.callers_x0 = registers.regs[0];
  registers.regs[base] = (Address(registers.pc) + in.offset).value();
  const auto& loads = aarch64::Bits(word, 26, 26) != 0 ? kVector : kGeneral;
  return Word{loads[aarch64::Bits(word, 31, 30)] | base << 5 | target};
}

void Restore(mcontext_t& registers, Address pc) {
  registers.pc = pc.value();
  displaced.next = {};
  if (const auto x0 = std::exchange(displaced.callers_x0, std::nullopt)) registers.regs[0] = *x0;
}

void RunCopy(Word word, mcontext_t& registers) {
  const Decoded in = aarch64::Decode(word);
  const Address pc(registers.pc);
  if (in.kind == Decoded::Kind::kLoad && !in.base) word = RedirectLiteralLoad(word, in, registers);
  displaced.next = pc + kInstructionSize;
  if (const std::optional<Address> copy = copies.Of(word)) {
    registers.pc = copy->value();
  } else {
    Restore(registers, pc);
  }
}

void Advance(void* ucontext, StepCallback on_step) {
  mcontext_t& registers = RegistersOf(ucontext);
  // The kind of the last branch, which decides what it may land on.
  constexpr uint64_t kBranchType = 0xc00;
  registers.pstate &= ~kBranchType;
  do {
    const Address pc(registers.pc);
    if (pc == Address::Of(&vmp_internal_stop_stepping) + kInstructionSize) {
      registers.regs[0] = 1;
      return;
    }
    const Word word = aarch64::WordAt(pc.As<void>());
    if (!Emulate(word, registers, displaced.reservation)) {
      RunCopy(word, registers);
      return;
    }
  } while (on_step(ContextFromSignal(ucontext)));
}

}  // namespace

Status PrepareStepTraps() { return copies.Map(); }

bool IsStepping(const Context& /*interrupted*/) { return displaced.next != Address(); }

void TrapAfterNextInstruction(void* ucontext, StepCallback on_step) {
  displaced = {};
  Advance(ucontext, on_step);
}

bool TakeStepTrap(const siginfo_t& info, void* ucontext, StepCallback on_step) {
  mcontext_t& registers = RegistersOf(ucontext);
  const Address pc(registers.pc);
  if (info.si_code != TRAP_BRKPT) return false;
  if (pc == Address::Of(&vmp_internal_start_stepping)) {
    registers.pc = registers.regs[Raw(Register::kX30)];
    displaced = {};
  } else if (copies.Contains(pc)) {
    Restore(registers, displaced.next);
  } else {
    return false;
  }
  if (on_step(ContextFromSignal(ucontext))) Advance(ucontext, on_step);
  return true;
}

SystemCall SystemCallAbout(const Registers& registers) {
  const auto value = [&registers](Register reg) {
    return registers.Get(reg).value_or(Address()).value();
  };
  return {value(Register::kX8), value(Register::kX0), value(Register::kX1)};
}

}  // namespace vmp::internal
