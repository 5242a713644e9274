#include "codemap/asmjit/rule_assembler.h"

#include "jit_test_vm/jit/asmjit_names.h"
#include "tests/support/results.h"
#include "vm_profiler/native_modules.h"
#include "vm_profiler/verifier.h"

namespace vmp {
namespace {

namespace x86 = asmjit::x86;
using namespace x86::regs;
using asmjit::Label;
using jit_test_vm::Invoke;
using jit_test_vm::Signature;

Layout RulesOf(const UnwindTable& table) {
  Layout rules;
  for (size_t i = 0; i < table.row_count(); ++i)
    rules.push_back(table.row(i).rule.value_or(UnwindRule()));
  return rules;
}

int64_t AddOne(int64_t value) { return value + 1; }

class Emitting : public testing::Test {
 protected:
  Emitting() { code.init(runtime.environment()); }

  // Runs the code with each argument, and returns the sum of the results.
  int64_t RunVerified(const UnwindTable& rules, std::initializer_list<int64_t> arguments) {
    int64_t (*function)(int64_t) = nullptr;
    EXPECT_EQ(runtime.add(&function, &code), asmjit::kErrorOk);
    CodeMap map;
    const NativeModules modules(map);
    map.Add({{Address::Of(function), code.codeSize()}, {"f"}, Tier::kBaseline, rules}).value();
    int64_t sum = 0;
    const auto run = [&] {
      for (const int64_t argument : arguments) sum += function(argument);
    };
    const VerifyReport report = Verify(run, {&map}).value();
    EXPECT_TRUE(report.exact()) << report;
    return sum;
  }

  asmjit::JitRuntime runtime;
  asmjit::CodeHolder code;
};

TEST_F(Emitting, APrologueAndEpilogueGiveTheFramePointerLayout) {
  RuleAssembler a(&code);
  a.Assume(layouts::AtEntry(16));
  a.push(rbp);
  a.mov(rbp, rsp);
  a.sub(rsp, 32);
  a.leave();
  a.ret(16);
  EXPECT_EQ(RulesOf(a.Rules().value()), layouts::FramePointerFunction(16));
  EXPECT_EQ(a.Rules()->row(2).start, CodeOffset{4});
}

TEST_F(Emitting, TheLastByteOfACallHasTheRuleForAfterThePop) {
  RuleAssembler a(&code);
  a.push(1);
  a.push(2);
  const CodeOffset call = a.here();
  a.CallPopping(rax, 16);
  const CodeOffset last_byte{Raw(a.here()) - 1};
  a.ret();
  EXPECT_EQ(a.Rules()->RuleAt(call), layouts::FixedSizeFrame(16)[1]);
  EXPECT_EQ(a.Rules()->RuleAt(last_byte), layouts::AtEntry());
}

TEST_F(Emitting, FollowsTheReturnAddressAndSavedRegistersAround) {
  RuleAssembler a(&code);
  const Label odd = a.newLabel();
  a.pop(r9);
  a.push(rbx);
  a.push(r9);
  a.mov(r8, r12);
  a.xchg(r12, rdi);
  a.lea(rbx, x86::ptr(r12, 5));
  a.mov(r12, r8);
  a.test(bl, 1);
  a.jnz(odd);
  for (const int path : {0, 1}) {
    if (path == 1) a.bind(odd);
    a.lea(rax, x86::ptr(rbx, path * 100));
    a.mov(rcx, x86::ptr(rsp));
    a.align(asmjit::AlignMode::kCode, 16);
    a.mov(x86::qword_ptr(rsp), 0);
    a.mov(rbx, x86::ptr(rsp, 8));
    a.add(rsp, 16);
    a.jmp(rcx);
  }
  EXPECT_EQ(RunVerified(a.Rules().value(), {1, 2}), 6 + 107);
}

TEST_F(Emitting, LeavesTheFramePointerOnceItsRecordIsPopped) {
  RuleAssembler a(&code);
  a.push(rbp);
  a.mov(rbp, rsp);
  a.pop(rcx);
  a.bind(a.newLabel());
  a.mov(rbp, rcx);
  EXPECT_EQ(a.CurrentRule(), layouts::AtEntry());
}

TEST_F(Emitting, KeepsASavedRegistersSlotThroughArithmeticThatCancelsOut) {
  RuleAssembler a(&code);
  a.push(rbx);
  a.add(rbx, 8);
  a.sub(rbx, 8);
  EXPECT_EQ(a.CurrentRule()[Register::kRbx], Location::AtCfa(-16));
}

TEST_F(Emitting, FollowsAnyNumberOfSpilledStackAddresses) {
  RuleAssembler a(&code);
  constexpr int32_t kSpills = 100;
  for (int32_t i = 0; i < kSpills; ++i) a.push(rsp);
  a.pop(rsp);
  EXPECT_EQ(a.CurrentRule().cfa, Cfa::At(Register::kRsp, kSpills * kWordSize));
}

TEST_F(Emitting, SaysWhereItLostTrack) {
  const auto rules_of = [this](const std::function<void(RuleAssembler&, Label)>& emit) {
    code.reset();
    code.init(runtime.environment());
    RuleAssembler a(&code);
    emit(a, a.newLabel());
    a.ret();
    return a.Rules();
  };
  EXPECT_THAT(rules_of([](auto& a, const Label&) { a.and_(rsp, -32); }),
              FailsWith("at offset 0x4, the CFA or the return address is lost"));
  EXPECT_THAT(rules_of([](auto& a, const Label&) { a.movups(x86::ptr(rsp, -8), xmm0); }),
              FailsWith("is lost"));
  EXPECT_THAT(rules_of([](auto& a, const Label&) { a.pop(rdx), a.cqo(); }), FailsWith("is lost"));
  EXPECT_THAT(rules_of([](auto& a, const Label& skip) { a.jz(skip), a.push(rax), a.bind(skip); }),
              FailsWith("the paths to this label have different frames"));
  EXPECT_THAT(rules_of([](auto& a, const Label& loop) { a.bind(loop), a.push(rax), a.jz(loop); }),
              FailsWith("goes back to a label where rsp was different"));
  EXPECT_THAT(rules_of([](auto& a, const Label&) { a.mov(eax, rbx); }), FailsWith("asmjit failed"));
}

TEST_F(Emitting, RecordsPositionsOnlyWhereTheyChange) {
  RuleAssembler a(&code);
  for (const uint32_t line : {1U, 1U, 2U}) {
    a.SetPosition({9});
    a.SetPosition({line});
    a.nop();
  }
  a.SetPosition({3});
  const std::vector<PositionRow> rows = a.Positions();
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[1].start, CodeOffset{2});
  EXPECT_EQ(rows[1].position.line, 2);
}

// Whether it keeps a frame pointer, its stack alignment, and its number of live values.
using Shape = std::tuple<bool, uint32_t, int>;
class EachFrame : public Emitting, public testing::WithParamInterface<Shape> {};

TEST_P(EachFrame, FuncFrame) {
  const auto [keeps_frame_pointer, alignment, values] = GetParam();
  asmjit::FuncDetail detail;
  detail.init(Signature<int64_t, int64_t>(), code.environment());
  asmjit::FuncFrame frame;
  frame.init(detail);
  if (keeps_frame_pointer) frame.setPreservedFP();
  if (values > 1) frame.addDirtyRegs(rbx, r13);
  frame.setLocalStackSize(static_cast<uint32_t>(values) * 8);
  frame.setLocalStackAlignment(alignment);
  frame.setFuncCalls();
  frame.finalize();

  RuleAssembler a(&code);
  a.emitProlog(frame);
  if (values > 1) a.xor_(ebx, ebx);
  a.call(asmjit::imm(AddOne));
  a.emitEpilog(frame);
  EXPECT_EQ(RunVerified(a.Rules().value(), {41}), 42);
}

// Two functions, with a jump table, a loop, calls and spills.
TEST_P(EachFrame, Compiler) {
  const auto [keeps_frame_pointer, alignment, count] = GetParam();
  const asmjit::FuncSignature signature = Signature<int64_t, int64_t>();
  x86::Compiler c(&code);
  asmjit::FuncNode* inner = c.newFunc(signature);
  asmjit::FuncNode* outer = c.addFunc(signature);
  if (keeps_frame_pointer) outer->frame().setPreservedFP();
  const x86::Gp argument = c.newInt64();
  outer->setArg(0, argument);
  c.mov(c.newStack(64, alignment), argument);
  std::vector<x86::Gp> values;
  for (int i = 0; i < count; ++i) c.mov(values.emplace_back(c.newInt64()), i);

  const std::array cases = {c.newLabel(), c.newLabel()};
  const Label table = c.newLabel();
  const x86::Gp target = c.newIntPtr();
  c.lea(target, x86::ptr(table));
  c.mov(target, x86::ptr(target, argument, 3));
  asmjit::JumpAnnotation* targets = c.newJumpAnnotation();
  for (const Label& label : cases) targets->addLabel(label);
  c.jmp(target, targets);
  c.bind(cases[1]);
  asmjit::InvokeNode* call = Invoke(c, inner->label(), signature);
  call->setArg(0, argument);
  call->setRet(0, argument);
  c.cmp(argument, 10);
  c.jl(cases[1]);
  c.bind(cases[0]);
  for (const x86::Gp& value : values) c.add(argument, value);
  c.ret(argument);
  c.endFunc();

  c.addFunc(inner);
  const x86::Gp number = c.newInt64();
  inner->setArg(0, number);
  call = Invoke(c, asmjit::imm(AddOne), signature);
  call->setArg(0, number);
  call->setRet(0, number);
  c.ret(number);
  c.endFunc();
  c.bind(table);
  for (const Label& label : cases) c.embedLabel(label);

  EXPECT_EQ(RunVerified(FinalizeWithRules(c).value(), {0, 1}), 10 + count * (count - 1));
}

INSTANTIATE_TEST_SUITE_P(, EachFrame,
                         testing::Combine(testing::Bool(), testing::Values(16U, 64U),
                                          testing::Values(1, 20)));

}  // namespace
}  // namespace vmp
