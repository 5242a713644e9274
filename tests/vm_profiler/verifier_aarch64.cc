#include <dlfcn.h>
#include <sys/rseq.h>
#include <unistd.h>

#include <array>

#include "codemap/asmjit/rule_assembler.h"
#include "codemap/layouts.h"
#include "jit_test_vm/jit/asmjit_names.h"
#include "tests/support/results.h"
#include "tests/vm_profiler/verifier_longjmp.h"
#include "vm_profiler/images/elf/bare_vdso.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/verifier.h"

// TwoFunctions stands for generated code: it has no unwind data but what a test registers.
// Displaced runs each kind of instruction that cannot simply be copied elsewhere, and stores what
// came of it. HasErratum843419 has the sequence that makes a linker move a load into a veneer.
asm(R"(
  .pushsection .text
  .balign 4
TwoFunctions:
  paciasp               // 0x0
  str x30, [sp, -16]!   // 0x4
  bl 1f                 // 0x8
  ldr x30, [sp], 16     // 0xc
  autiasp               // 0x10
  ret                   // 0x14
1:
  cbz x0, 2f            // 0x18
  mov x0, 1             // 0x1c
2:
  ret                   // 0x20

  .balign 16
3:
  .quad 0x1122334488776655, 0x99
Displaced:
  .cfi_startproc
  ldr x1, 3b
  ldrsw x2, 3b
  stp x1, x2, [x0]
  ldr q0, 3b
  str q0, [x0, 16]
  adr x1, 3b
  adrp x2, 3b
  stp x1, x2, [x0, 32]
4:
  ldaxp x1, x2, [x0]
  stlxp w3, x2, x1, [x0]
  cbnz w3, 4b
5:
  ldxrh w1, [x0]
  add w1, w1, 1
  stxrh w3, w1, [x0]
  cbnz w3, 5b

  mov x5, 0
  .irp flags, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  mov x4, \flags << 28
  .irp condition, eq, ne, cs, cc, mi, pl, vs, vc, hi, ls, ge, lt, gt, le
  add x5, x5, x5, lsl 1
  msr nzcv, x4
  b.\condition 6f
  add x5, x5, 1
6:
  .endr
  .endr
  mov x4, 1 << 40
  .irp branch, "tbz x4, 40,", "tbnz x4, 40,", "tbz w4, 8,", "cbz w4,", "cbz x4,", "cbnz x4,"
  add x5, x5, x5, lsl 1
  \branch 6f
  add x5, x5, 1
6:
  .endr
  str x5, [x0, 48]
  ret
  .cfi_endproc

  .balign 4096
  .skip 4096 - 12
  .globl HasErratum843419
HasErratum843419:
  .cfi_startproc
  sub sp, sp, 16
  .cfi_def_cfa_offset 16
  adrp x0, BeyondReachOfAdr
  str xzr, [sp]
  ldr x1, [x0, :lo12:BeyondReachOfAdr]
  add sp, sp, 16
  .cfi_def_cfa_offset 0
  ret
  .cfi_endproc

  .bss
  .balign 8
  .skip 2 << 20
BeyondReachOfAdr:
  .skip 8
  .popsection
)");
extern "C" void HasErratum843419();
extern "C" void TwoFunctions(int64_t);
extern "C" void Displaced(uint64_t* results);

namespace vmp {
namespace {

using testing::ElementsAre;
using testing::Field;

VerifyReport VerifyWith(Layout layout) {
  for (UnwindRule& rule : layout) rule.return_address_signed = true;
  const UnwindTable rules = UnwindTableBuilder()
                                .Add(layout, {CodeOffset{0}, CodeOffset{8}, CodeOffset{16}})
                                .Build()
                                .value();
  const RegionId id = ProcessCodeMap()
                          .Add({{Address::Of(&TwoFunctions), 0x24}, {"two"}, Tier::kStub, rules})
                          .value();
  VerifyReport report = Verify([] { TwoFunctions(0); }).value();
  ProcessCodeMap().Remove(id).OrAbort();
  return report;
}

TEST(HandWrittenCode, RightRulesAreExactAndTheReportListsWhatNeverRan) {
  const VerifyReport report = VerifyWith(layouts::FixedSizeFrame(16));
  EXPECT_TRUE(report.exact()) << report;
  ASSERT_EQ(report.coverage.size(), 1);
  EXPECT_EQ(report.coverage[0].reached_count, 8);
  EXPECT_THAT(report.coverage[0].never_reached,
              ElementsAre(Field(&RegionCoverage::Instruction::offset, CodeOffset{0x1c})));
}

TEST(HandWrittenCode, ARuleThatTrustsTheLinkRegisterAfterACallIsCaught) {
  Layout layout = layouts::FixedSizeFrame(16);
  layout[1] = layouts::AtEntry(16);
  const VerifyReport report = VerifyWith(layout);
  EXPECT_EQ(report.exact_steps, report.steps - 3) << report;
  EXPECT_THAT(report.mismatches,
              testing::UnorderedElementsAre(Field(&Mismatch::disassembly, "bl #0x18"),
                                            Field(&Mismatch::disassembly, "ldr x30, [sp], #0x10")))
      << report;
}

TEST(RuleAssembler, FollowsAsmjitsPrologueAndASignedReturnAddress) {
  using namespace asmjit::a64::regs;
  constexpr int kPaciasp = 25;
  constexpr int kAutiasp = 29;
  asmjit::JitRuntime runtime;
  asmjit::CodeHolder code;
  code.init(runtime.environment());
  asmjit::FuncDetail detail;
  detail.init(jit_test_vm::Signature<void>(), runtime.environment());
  asmjit::FuncFrame frame;
  frame.init(detail);
  frame.addDirtyRegs(x19, x20, x21, x30, d8);
  frame.setLocalStackSize(5000);
  frame.finalize();

  RuleAssembler a(&code);
  a.hint(kPaciasp);
  a.stp(x29, x30, asmjit::a64::ptr_pre(sp, -16));
  const asmjit::Label body = a.newLabel();
  a.MarkEntry(body);
  a.bl(body);
  a.ldp(x29, x30, asmjit::a64::ptr_post(sp, 16));
  a.hint(kAutiasp);
  a.ret(x30);
  a.bind(body);
  a.emitProlog(frame);
  for (const auto& reg : {x19, x20, x21}) a.mov(reg, 0);
  a.mov(x30, Address::Of(&getppid).value());
  a.blr(x30);
  a.emitEpilog(frame);

  void (*function)() = nullptr;
  const UnwindTable rules = a.Rules().value();
  ASSERT_EQ(runtime.add(&function, &code), asmjit::kErrorOk);
  const RegionId id =
      ProcessCodeMap()
          .Add({{Address::Of(function), code.codeSize()}, {"f"}, Tier::kStub, rules})
          .value();
  const VerifyReport report = Verify(function).value();
  ProcessCodeMap().Remove(id).OrAbort();
  EXPECT_TRUE(report.exact()) << report;
  EXPECT_EQ(ToString(rules.RuleAt(CodeOffset{8}).value_or(UnwindRule())),
            "cfa=sp+16 ra=[cfa-8] x29=[cfa-16] signed");
}

// The emulator has no vDSO, so a library stands in for one, with its own unwind data overridden.
TEST(BareVdso, IsExactByInference) {
  const char* path = "tests/support/plugin_gcc_bfd_hardened.so";
  // It is closed again, since another test needs its calls to be still unbound.
  const std::unique_ptr<void, int (*)(void*)> plugin(dlopen(path, RTLD_NOW), dlclose);
  auto* work = reinterpret_cast<int64_t (*)(int64_t)>(dlsym(plugin.get(), "PluginMain"));
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(work), &library);
  const internal::HeldFile file = internal::HeldFile::Open(path).value();
  const PlacedRules inferred =
      internal::RulesForBareVdso(internal::ElfSections(file), Address::Of(library.dli_fbase))
          .value_or(PlacedRules());
  ASSERT_TRUE(
      inferred.rules.RuleAt(static_cast<CodeOffset>(Address::Of(work) - inferred.range.start)));
  const RegionId id =
      ProcessCodeMap().Add({inferred.range, {"bare"}, Tier::kStub, inferred.rules}).value();
  const VerifyReport report = Verify([work] { work(2); }).value();
  ProcessCodeMap().Remove(id).OrAbort();
  EXPECT_TRUE(report.exact()) << report;
  for (const RegionCoverage::Instruction& missed : report.coverage.at(0).never_reached)
    EXPECT_TRUE(inferred.rules.RuleAt(missed.offset) || missed.disassembly == "nop")
        << missed.disassembly;
}

TEST(Stepping, EndsBeforeARestartableSequence) {
  const VerifyReport report =
      Verify([] {
        auto* area = (Address::Of(__builtin_thread_pointer()) + __rseq_offset).As<volatile rseq>();
        area->rseq_cs = 0;
      }).value();
  EXPECT_THAT(report.stopped_early, testing::HasSubstr("restartable sequence"));
}

TEST(Stepping, GivesTheResultsThatTheCpuDoes) {
  alignas(16) std::array<uint64_t, 7> direct{};
  alignas(16) std::array<uint64_t, 7> stepped{};
  Displaced(direct.data());
  const VerifyReport report = Verify([&stepped] { Displaced(stepped.data()); }).value();
  EXPECT_TRUE(report.exact()) << report;
  EXPECT_GT(report.steps, 16 * 14 * 3);
  EXPECT_EQ(stepped, direct);
  EXPECT_EQ(direct[0], 0xffffffff88776656);
}

TEST(HandWrittenCode, AVeneerHasTheRulesOfTheFunctionThatItServes) {
  constexpr uint32_t kOpcodeOfJump = 0b000101;
  const uint32_t in_place_of_load = Address::Of(&HasErratum843419).As<const uint32_t>()[3];
  ASSERT_EQ(in_place_of_load >> 26, kOpcodeOfJump) << "the linker made no veneer";
  const VerifyReport report = Verify([] { HasErratum843419(); }).value();
  EXPECT_TRUE(report.exact()) << report;
}

// On this CPU, glibc's unwind data for the last instructions of longjmp describes the jmp_buf, in
// which the stack pointer and the return address are scrambled. Those walks must say that they
// failed.
TEST(Verifier, CopesWithLongjmp) {
  const VerifyReport report = test::VerifyLongjmps();
  EXPECT_LT(report.steps - report.exact_steps, test::kLongjmpCount * 30) << report;
  for (const Mismatch& mismatch : report.mismatches) {
    EXPECT_THAT(mismatch.place, testing::HasSubstr("libc.so"));
    EXPECT_THAT(mismatch.problem, testing::AnyOf("guess", "bad rule", "unknown code"));
  }
}

}  // namespace
}  // namespace vmp
