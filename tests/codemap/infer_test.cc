// Most cases run their code under the verifier, with nothing but the inferred rules.
#include "codemap/infer/infer.h"

#include <random>

#include "codemap/layouts.h"
#include "codemap/machine/instruction_decoder.h"
#include "tests/support/results.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/verifier.h"

// Assembly with no unwind data. Each piece is the array NAME, and NAME_size.
#define CODE(name, text)                                                                      \
  asm(".pushsection .text\n.intel_syntax noprefix\n" #name ":\n" text "\n.att_syntax\n" #name \
      "_end:\n.section .rodata\n.balign 8\n" #name "_size: .quad " #name "_end - " #name      \
      "\n.popsection");                                                                       \
  extern "C" const uint8_t name[];                                                            \
  extern "C" const size_t name##_size
#define BYTES(name) std::span(name, name##_size)

// NOLINTBEGIN(modernize-avoid-c-arrays, bugprone-macro-parentheses)
CODE(pushes_and_epilogues, R"(
  test edi, edi; jz 2f
  push rbx; push rbp; sub rsp, 24; mov ebx, edi; mov ebp, 5
  push rax; push rax; call rsi; pop rcx; add rsp, 8
  cmp ebx, 1; je 1f
  add rsp, 24; pop rbp; pop rbx; ret
1: mov rbx, [rsp + 32]; mov rbp, [rsp + 24]; lea rsp, [rsp + 40]; jmp rsi
2: ret)");

CODE(fence, "lock add dword ptr [rsp], 0; xor eax, eax; ret");

CODE(frame_of_any_size, R"(
  push rbp; mov rbp, rsp; push r12; mov r12d, edi; shl rdi, 4; sub rsp, rdi
1: push 0; dec r12d; jns 1b
  and rsp, -16; call rsi
  mov r12, [rbp - 8]; leave; ret)");

CODE(realigned_as_gcc_does, R"(
  lea r10, [rsp + 8]; and rsp, -64; push [r10 - 8]; push rbp; mov rbp, rsp; push r10; push rbx
  xor ebx, ebx; call rsi
  pop rbx; pop r10; pop rbp; lea rsp, [r10 - 8]; ret)");

CODE(realigned_with_no_frame_pointer, R"(
  mov rax, rsp; sub rsp, 8; and rsp, -32; mov [rsp], rax; call rsi; mov rsp, [rsp]; ret)");

// As V8's entries to its deoptimizer do.
CODE(realigned_after_saving_every_register, R"(
  push rax; push rcx; push rdx; push rbx; push rbp; push rsi; push rdi; push r8; push r9; push r10
  push r11; push r12
  mov r10, rsp; sub rsp, 8; and rsp, -16; mov [rsp], r10; call rsi; mov rsp, [rsp]
  add rsp, 96; ret)");

// As V8 does to pad a call's arguments. The second turn overwrites the return address's old slot.
CODE(copies_its_return_address_in_a_loop, R"(
  mov r8, rsp; sub rsp, rdi; xor ecx, ecx
1: mov rax, [r8 + rcx * 8]; mov [rsp + rcx * 8], rax; inc rcx; cmp rcx, rsi; jl 1b
  jmp rdx)");

CODE(return_address_on_the_move, R"(
  push rdi; call 1f; push rdi; call 2f; push rdi; push rdi; call 3f; ret
1: pop rcx; pop rax; jmp rcx
2: mov rax, [rsp]; mov [rsp + 8], rax; add rsp, 8; ret
3: pop r10; add rsp, 16; push r10; ret)");

CODE(return_address_exchanged, R"(
  push rbx; xchg rbx, [rsp + 8]; nop; xchg [rsp + 8], rbx; pop rbx; ret)");

// A function takes one argument, and makes a tail call that passes three.
CODE(callee_pops, R"(
  push rbx; push rdi; call 1f; push rdi; push rdi; push rdi; call 2f; pop rbx; ret
1: pop rax; push rdi; push rdi; push rax; jmp 2f
2: sub rsp, 8; mov eax, 1; add rsp, 8; ret 24)");

// As in LLVM's tailcc, the callee pops the room for its arguments, and the caller reserves it
// again.
CODE(callee_pops_reserved_room, R"(
  sub rsp, 24; mov [rsp], rdi; call 1f; sub rsp, 24; nop; call 2f; sub rsp, 8; call 2f; add rsp, 16; ret
1: ret 24
2: ret 8)");

CODE(table_of_distances, R"(
  push rbx; lea rcx, [rip + 9f]; movsxd rax, dword ptr [rcx + rdi * 4]; add rax, rcx; jmp rax
9: .long 1f - 9b, 2f - 9b, 3f - 9b
1: push rax; pop rax; jmp 3f
  .ascii "PPPPUUUU]]]]"; .byte 0xc3
2: mov rax, [rip + 8f]; pop rbx; ret
8: .quad 0x5050505050505050
3: xor ebx, ebx; pop rbx; ret)");

CODE(cases_that_nothing_names, R"(
  push rbx; sub rsp, 16; call 0f
0: pop rax; lea rax, [rax + rdi * 8 + 16]; jmp rax
  .org 0b + 16, 0xcc; mov ebx, 1; jmp 4f
  .org 0b + 24, 0xcc; push rax; pop rbx; jmp 4f
  .org 0b + 32, 0xcc; add rsp, 16; pop rbx; ret
4: add rsp, 16; pop rbx; ret)");

CODE(a_call_that_never_returns, R"(
  test edi, edi; jns 1f; push rbx; push rax; push rax; call rdx
1: xor eax, eax; ret)");

CODE(builds_a_frame_and_jumps, R"(push rbp; mov rbp, rsp; push rbx; push rax; jmp rdx)");
CODE(entered_with_a_frame, R"(mov rbx, rdi; push rbx; pop rcx; mov rbx, [rbp - 8]; leave; ret)");
CODE(pops_any_number, R"(pop rcx; lea rsp, [rsp + rdi * 8]; push rcx; ret)");
CODE(calls_it_with_a_frame_pointer, R"(push rbp; mov rbp, rsp; sub rsp, 32; call rdx; leave; ret)");
CODE(calls_it_with_none,
     R"(push rbx; mov rbx, rsp; sub rsp, 32; xor edi, edi; call rdx; add rsp, 32; pop rbx; ret)");
CODE(calls_a_shared_prologue, R"(mov ecx, 2; call rdx; push rax; call rsi; leave; ret)");
CODE(reloads_from_the_red_zone,
     R"(push rbp; mov rbp, rsp; lea rsp, [rbp + 8]; mov rbp, [rsp - 8]; ret)");
CODE(loses_track, R"(sub rsp, rdi; nop; add rsp, rdi; ret)");
// NOLINTEND(modernize-avoid-c-arrays, bugprone-macro-parentheses)

namespace vmp {
namespace {

using CodeBytes = std::span<const uint8_t>;

InferredRules Infer(CodeBytes code, const InferOptions& options = {}) {
  return InferRules(code, Address::Of(code.data()), options).value();
}

void AddWithRules(CodeBytes code, const InferOptions& options = {}) {
  ProcessCodeMap()
      .Add({.range = {Address::Of(code.data()), code.size()}, .rules = Infer(code, options).rules})
      .value();
}

void Leaf() {}

// Verifies three calls of the code. Its arguments are 0, 1 or 2, a leaf function, and `other`.
VerifyReport Step(CodeBytes code, CodeBytes other = {}) {
  AddWithRules(code);
  auto* function = Address::Of(code.data()).As<void(size_t, void (*)(), const void*)>();
  return Verify([&] {
           for (size_t i = 0; i < 3; ++i) function(i, Leaf, other.data());
         })
      .value();
}

MATCHER(IsExact, "") {
  *result_listener << arg;
  return arg.exact();
}

TEST(Infer, PushesAndSeveralEpilogues) {
  EXPECT_THAT(Step(BYTES(pushes_and_epilogues)), IsExact());
}

TEST(Infer, AFenceLeavesTheReturnAddressInPlace) {
  EXPECT_EQ(machine::Decode(BYTES(fence), Address(), 0)
                .value_or(machine::Instruction{.stored_bytes = 1})
                .stored_bytes,
            0);
  EXPECT_THAT(Step(BYTES(fence)), IsExact());
}

TEST(Infer, FramesOfAnySizeOrAlignment) {
  for (const CodeBytes code : {BYTES(frame_of_any_size), BYTES(realigned_as_gcc_does),
                               BYTES(realigned_with_no_frame_pointer)})
    EXPECT_THAT(Step(code), IsExact());
}

TEST(Infer, ASavedStackPointerIsKeptAmongManySavedRegisters) {
  EXPECT_THAT(Step(BYTES(realigned_after_saving_every_register)), IsExact());
}

TEST(Infer, ALoopThatMovesTheReturnAddressHasNoRule) {
  constexpr CodeOffset kBeforeLoop{6};
  constexpr CodeOffset kAfterStore{16};
  const UnwindTable rules = Infer(BYTES(copies_its_return_address_in_a_loop)).rules;
  EXPECT_TRUE(rules.RuleAt(kBeforeLoop));
  EXPECT_FALSE(rules.RuleAt(kAfterStore));
}

TEST(Infer, AReturnAddressThatIsPoppedOrCopied) {
  EXPECT_THAT(Step(BYTES(return_address_on_the_move)), IsExact());
}

TEST(Infer, AReturnAddressThatIsExchanged) {
  EXPECT_THAT(Step(BYTES(return_address_exchanged)), IsExact());
}

TEST(Infer, ArgumentsThatTheCalleePops) {
  for (const CodeBytes code : {BYTES(callee_pops), BYTES(callee_pops_reserved_room)})
    EXPECT_THAT(Step(code), IsExact());
}

TEST(Infer, JumpTablesAndDataInCode) {
  for (const CodeBytes code : {BYTES(table_of_distances), BYTES(cases_that_nothing_names)})
    EXPECT_THAT(Step(code), IsExact());
}

TEST(Infer, ACallThatNeverReturns) {
  EXPECT_THAT(Step(BYTES(a_call_that_never_returns)), IsExact());
  const UnwindTable rules = Infer(BYTES(a_call_that_never_returns)).rules;
  EXPECT_EQ(rules.RuleAt(CodeOffset{8}).value_or(UnwindRule()).cfa, Cfa::At(Register::kRsp, 32));
}

TEST(Infer, CodeEnteredWithAFrameAlreadyBuilt) {
  const UnwindRule body = layouts::FramePointerBody().With(Register::kRbx, Location::AtCfa(-24));
  const InferOptions stated{.entries = {{{}, body}}};
  EXPECT_EQ(Infer(BYTES(entered_with_a_frame), stated).rules.RuleAt(CodeOffset{4}), body);
  for (const InferOptions& options : {stated, InferOptions()}) {
    AddWithRules(BYTES(entered_with_a_frame), options);
    EXPECT_THAT(Step(BYTES(builds_a_frame_and_jumps), BYTES(entered_with_a_frame)), IsExact());
  }
}

TEST(Infer, AFirstCallThatBuildsTheFrame) {
  const UnwindTable rules =
      Infer(BYTES(calls_a_shared_prologue), {.first_call_builds_frame = true}).rules;
  const CodeOffset first_call{5};
  const CodeOffset second_call{8};
  EXPECT_EQ(rules.RuleAt(second_call), layouts::FramePointerBody());
  EXPECT_EQ(rules.RuleAt(first_call), layouts::AtEntry());
}

TEST(Infer, AnUnknownNumberOfArgumentsNeedsACallerWithAFramePointer) {
  AddWithRules(BYTES(pops_any_number));
  EXPECT_THAT(Step(BYTES(calls_it_with_a_frame_pointer), BYTES(pops_any_number)), IsExact());
  const VerifyReport report = Step(BYTES(calls_it_with_none), BYTES(pops_any_number));
  ASSERT_EQ(report.mismatches.size(), 1) << report;
  EXPECT_EQ(report.mismatches[0].problem, "bad rule") << "the walk is incomplete, and not wrong";
}

TEST(Infer, ARegisterThatIsReloadedFromTheRedZone) {
  AddWithRules(BYTES(reloads_from_the_red_zone));
  EXPECT_THAT(Step(BYTES(calls_it_with_a_frame_pointer), BYTES(reloads_from_the_red_zone)),
              IsExact());
}

TEST(Infer, WhereItIsUnsureThereIsAGapAndTheWalkSaysSo) {
  const InferredRules inferred = Infer(BYTES(loses_track));
  EXPECT_EQ(inferred.instructions, 4);
  EXPECT_EQ(inferred.unsure_instructions, 2);
  EXPECT_EQ(inferred.rules.RuleAt(CodeOffset{3}), std::nullopt);
  const VerifyReport report = Step(BYTES(loses_track));
  EXPECT_FALSE(report.exact());
  for (const Mismatch& mismatch : report.mismatches)
    EXPECT_THAT(mismatch.problem, testing::AnyOf("guess", "unknown code"));
}

TEST(Infer, SuppliedRulesAreCorrectedOrElseFillTheGaps) {
  const UnwindTable careless = UnwindTableBuilder().Add({}, layouts::AtEntry()).Build().value();
  const InferredRules checked = Infer(BYTES(builds_a_frame_and_jumps), {.supplied = careless});
  EXPECT_THAT(checked.corrected,
              testing::ElementsAre(CodeOffset{1}, CodeOffset{4}, CodeOffset{5}, CodeOffset{6}));
  EXPECT_EQ(checked.rules.RuleAt(CodeOffset{4}), layouts::FramePointerBody());
  EXPECT_THAT(Infer(BYTES(builds_a_frame_and_jumps), {.supplied = checked.rules}).corrected,
              testing::IsEmpty());
  EXPECT_EQ(Infer(BYTES(loses_track), {.supplied = careless}).rules.RuleAt(CodeOffset{3}),
            layouts::AtEntry());
  const std::array<uint8_t, 8> not_yet_written{};
  EXPECT_EQ(Infer(not_yet_written, {.supplied = checked.rules}).rules.RuleAt(CodeOffset{4}),
            layouts::FramePointerBody());
}

TEST(Infer, MistakesAreRefused) {
  const CodeBytes code = BYTES(loses_track);
  EXPECT_THAT(InferRules({}, Address()), FailsWith("from 1 byte"));
  EXPECT_THAT(InferRules(code, Address(), {.entries = {{CodeOffset{99}, layouts::AtEntry()}}}),
              FailsWith("0x63: it is past the end"));
  EXPECT_THAT(InferRules(code, Address(), {.entries = {{}}}),
              FailsWith("the return address has no location"));
  EXPECT_THAT(InferRules(code, Address(), {.entries = {{{}, layouts::Outermost()}}}),
              FailsWith("may give only"));
}

TEST(Infer, AnyBytesGiveATableThatFitsThem) {
  std::mt19937 random(1);
  const CodeBytes real(pushes_and_epilogues, loses_track);
  for (int round = 0; round < 3000; ++round) {
    std::vector<uint8_t> code(real.begin() + static_cast<ptrdiff_t>(random() % real.size()),
                              real.end());
    for (size_t left = random() % (round % 2 == 0 ? 8 : 2000); left > 0; --left)
      code[random() % code.size()] = static_cast<uint8_t>(random());
    ASSERT_THAT(CodeMap().Add({.range = {Address(4096), code.size()}, .rules = Infer(code).rules}),
                IsOk());
  }
}

}  // namespace
}  // namespace vmp
