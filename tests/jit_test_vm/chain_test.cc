// The interpreter whose frames are a chain on the heap.
#include <gmock/gmock.h>

#include <sstream>

#include "jit_test_vm/runtime/host.h"
#include "jit_test_vm/verify/verified_run.h"
#include "tests/jit_test_vm/scripts.h"
#include "tests/support/profile_queries.h"

namespace jit_test_vm::test {
namespace {

using testing::HasSubstr;
using vmp::test::TallyOf;

const VmOptions kChain{Tiers::kChain};

// It has each way in which the newest frame can change.
constexpr const char* kTour = R"(
  fn leaf(n) { return n + 1; }
  fn tail(n) { return leaf(n); }
  fn order(a, b) { return leaf(a) - tail(b); }
  fn deep(n) {
    if n == 0 { return yield(7); }
    return 1 + deep(n - 1);
  }
  fn nested(n) {
    let inner = coroutine(deep);
    yield(resume(inner, n));
    return resume(inner, 1);
  }
  fn fails(n) { return 0 + n / 0; }
  let numbers = array(3);
  set(numbers, 0, 5);
  sort(numbers, order);
  let outer = coroutine(nested);
  print(resume(outer, 3), apply(resume, outer, 0), finished(outer), apply(tail, get(numbers, 2)));
  apply(resume, coroutine(fails), 1);)";

TEST(ChainInterpreter, AgreesWithTheOtherInterpreter) {
  EXPECT_THAT(Output(kTour), testing::StartsWith("7 4 1 6\n"));
  EXPECT_EQ(Output(kTour, kChain), Output(kTour));
  for (const char* name : {"coroutines.vm", "tail_calls.vm", "deoptimize.vm"})
    EXPECT_EQ(Output(Examples().at(name), kChain), Output(Examples().at(name))) << name;
  for (unsigned seed = 0; seed < 100; ++seed)
    EXPECT_EQ(Output(RandomProgram(seed), kChain), Output(RandomProgram(seed))) << seed;
}

TEST(ChainInterpreter, NeitherCallsNorCoroutinesNeedAMachineStack) {
  EXPECT_EQ(Output("fn f(n) { if n == 0 { return yield(1); } return 1 + f(n - 1); }"
                   "let c = coroutine(f); resume(c, 300_000); print(resume(c, 0));",
                   kChain),
            "300000\n");
  EXPECT_THAT(Output("fn f() { return 1 + f(); } f();", kChain), HasSubstr("stack overflow"));
  EXPECT_THAT(Output("fn f() { apply(yield, 1); } resume(coroutine(f), 0);", kChain),
              HasSubstr("cannot suspend a host function"));
}

TEST(ChainInterpreter, FramesKeepTheirArraysAlive) {
  EXPECT_EQ(
      Output(
          "fn f() { let a = array(1); set(a, 0, 9); yield(0); gc(); array(1); return get(a, 0); }"
          "let c = coroutine(f); resume(c, 0); gc(); array(1); print(resume(c, 0));",
          kChain),
      "9\n");
}

vmp::VerifyReport Verified(std::string_view source, VmOptions options,
                           const vmp::VerifyOptions& how) {
  std::ostringstream out;
  options.output = &out;
  // The VM's chain has no `identity`, so only the file tells apart two programs' functions that
  // share a name, a first line and an address.
  const std::string file = std::to_string(std::hash<std::string_view>()(source)) + ".vm";
  return RunVerified(file, source, options, how).value().report;
}

TEST(ChainInterpreter, TheScriptStackIsExactAtEveryInstructionInPlaceAndFromACopy) {
  using enum vmp::VerifyOptions::Unwinder;
  for (const auto unwinder : {kRules, kRulesOnCopy}) {
    const vmp::VerifyReport report = Verified(kTour, kChain, {.unwinder = unwinder});
    EXPECT_TRUE(report.exact()) << report;
    EXPECT_GT(report.steps, 10'000);
  }
  for (unsigned seed = 0; seed < 4; ++seed) {
    const vmp::VerifyReport report = Verified(RandomProgram(seed), kChain, {.max_steps = 10'000});
    EXPECT_TRUE(report.exact()) << seed << report;
  }
}

TEST(ChainInterpreter, TheVerifierSeesAFrameLeftOutOfTheChain) {
  VmOptions options = kChain;
  options.host_functions = {{"hide_caller", 0, [](HostCall& call) {
                               HeapFrame& frame = *call.vm.state().frame;
                               HeapFrame* const caller =
                                   std::exchange(frame.caller, frame.caller->caller);
                               std::atomic_signal_fence(std::memory_order_seq_cst);
                               frame.caller = caller;
                               return Value();
                             }}};
  const vmp::VerifyReport report =
      Verified("fn g() { hide_caller(); } fn f() { g(); } f();", options, {});
  ASSERT_FALSE(report.mismatches.empty());
  EXPECT_EQ(report.mismatches[0].problem, "wrong script stack");
}

TEST(ChainInterpreter, AProfileHasScriptFramesWithLinesAmongNativeOnesAndThroughAnotherVm) {
  VmOptions options = kChain;
  options.host_functions = {{"other_vm", 0, [](HostCall& /*call*/) {
                               Output(
                                   "fn spin(n) {\n while n > 0 { n = n - 1; }\n}\n"
                                   "fn body() {\n spin(10_000_000);\n}\n"
                                   "resume(coroutine(body), 0);",
                                   kChain);
                               return Value();
                             }}};
  const vmp::Profile profile = vmp::test::ProfileOf({.hz = 2000}, [&options] {
    Output("fn order() {\n return 0 * other_vm();\n}\nsort(array(2), order);", options);
  });
  const vmp::test::Tally spin = TallyOf(profile, {";spin ["});
  EXPECT_GT(spin.samples, 10);
  EXPECT_EQ(spin.complete, spin.samples);
  EXPECT_EQ(TallyOf(profile,
                    {";main", ";(top level):4;", "qsort", ";order:2;", "Vm::Run",
                     ";(top level):7;body:5;spin:"},
                    /*lines=*/true)
                .samples,
            spin.samples);
}

}  // namespace
}  // namespace jit_test_vm::test
