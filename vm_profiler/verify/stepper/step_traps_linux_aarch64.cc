// AArch64 has no trap flag that a program can set. A thread runs a copy of each instruction
// instead, with a breakpoint after it, as in GDB's displaced stepping. The program's code is never
// written to, so other threads do not notice.
#include <sys/mman.h>
#include <ucontext.h>

#include <atomic>
#include <utility>

#include "vm_profiler/verify/stepper/emulate_aarch64.h"
#include "vm_profiler/verify/stepper/single_step.h"
#include "vm_profiler/verify/stepper/step_traps_linux.h"

// The handler starts stepping when it sees the breakpoint in the first function. It ends stepping
// at the `ret` of the second, and changes that function's result to true.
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
// Invariant: an entry is written once and never changed, so no thread can overwrite what another is
// about to run. The table is never unmapped, and has room for many times the distinct instructions
// of a large program.
class InstructionCopies {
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

  // The address of a copy of `word`, which is added if need be. None if the table is full.
  std::optional<Address> Of(Word word) {
    const uint64_t wanted = uint64_t{kBreakpoint} << 32 | Raw(word);
    const size_t first = Raw(word) * 0x9e3779b1U >> (32 - kIndexBits);
    for (size_t i = first; i < first + kCount; ++i) {
      uint64_t* entry = entries_ + i % kCount;
      const std::atomic_ref code(*entry);
      uint64_t found = code.load();
      if (found == 0 && code.compare_exchange_strong(found, wanted)) found = wanted;
      if (found != wanted) continue;
      // Every user flushes the instruction cache, since the thread that wrote the entry may not
      // have done so yet.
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

constinit InstructionCopies copies;

// A thread's state while it runs a copy. A signal handler of the program's may have interrupted
// that copy.
struct DisplacedStep {
  Address next;                      // Where to go on after the copy. Zero if none is running.
  std::optional<uint64_t> saved_x0;  // Set while a literal load borrows x0 for its address.
  aarch64::Reservation reservation;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local DisplacedStep displaced;

mcontext_t& RegistersOf(void* ucontext) { return static_cast<ucontext_t*>(ucontext)->uc_mcontext; }

// A literal load is relative to the pc, so its copy would read the wrong place. This turns it into
// a load through a register, and puts the address in that register.
Word RedirectLiteralLoad(Word word, const Decoded& in, mcontext_t& registers) {
  static constexpr std::array<uint32_t, 3> kGeneral = {0xb9400000, 0xf9400000, 0xb9800000};
  static constexpr std::array<uint32_t, 3> kVector = {0xbd400000, 0xfd400000, 0x3dc00000};
  const uint32_t target = aarch64::Bits(word, 4, 0);
  const uint32_t base = in.written != 0 ? target : 0;
  if (in.written == 0) displaced.saved_x0 = registers.regs[0];
  registers.regs[base] = (Address(registers.pc) + in.offset).value();
  const auto& loads = aarch64::Bits(word, 26, 26) != 0 ? kVector : kGeneral;
  return Word{loads[aarch64::Bits(word, 31, 30)] | base << 5 | target};
}

void LeaveCopy(mcontext_t& registers, Address pc) {
  registers.pc = pc.value();
  displaced.next = {};
  if (const auto x0 = std::exchange(displaced.saved_x0, std::nullopt)) registers.regs[0] = *x0;
}

void RunCopy(Word word, const Decoded& in, mcontext_t& registers) {
  const Address pc(registers.pc);
  if (in.kind == Decoded::Kind::kLoad && !in.base) word = RedirectLiteralLoad(word, in, registers);
  displaced.next = pc + kInstructionSize;
  if (const std::optional<Address> copy = copies.Of(word)) {
    registers.pc = copy->value();
  } else {
    LeaveCopy(registers, pc);
  }
}

// Emulates instructions until it comes to one that has to run as a copy, and points the thread at
// that copy.
void Advance(void* ucontext, StepCallback on_step) {
  mcontext_t& registers = RegistersOf(ucontext);
  // With branch target identification, the CPU would fault if an indirect branch seemed to land on
  // a copy. So the record of the last branch, PSTATE.BTYPE, is cleared.
  constexpr uint64_t kBranchType = 0xc00;
  registers.pstate &= ~kBranchType;
  do {
    const Address pc(registers.pc);
    if (pc == Address::Of(&vmp_internal_stop_stepping) + kInstructionSize) {
      registers.regs[0] = 1;
      return;
    }
    const Word word = aarch64::WordAt(pc.As<void>());
    const Decoded in = aarch64::Decode(word);
    if (!Emulate(word, in, registers, displaced.reservation)) {
      RunCopy(word, in, registers);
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
    LeaveCopy(registers, displaced.next);
  } else {
    return false;
  }
  if (on_step(ContextFromSignal(ucontext))) Advance(ucontext, on_step);
  return true;
}

SystemCall PendingSystemCall(const Registers& registers) {
  const auto value = [&registers](Register reg) {
    return registers.Get(reg).value_or(Address()).value();
  };
  return {value(Register::kX8), value(Register::kX0), value(Register::kX1)};
}

}  // namespace vmp::internal
