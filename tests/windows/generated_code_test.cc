// Generated code under the Win64 ABI, and the system's function tables in both directions.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>

#include "codemap/asmjit/rule_assembler.h"
#include "codemap/infer/infer.h"
#include "tests/windows/support.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/verifier.h"

// NOLINTNEXTLINE(*-reserved-identifier): it is the stack probe of MinGW's own code.
extern "C" void ___chkstk_ms();

namespace vmp::test {
namespace {

using namespace asmjit::x86;
using testing::HasSubstr;
using Callback = void (*)();
using Generated = void (*)(Callback);

class Jit : public testing::Test {
 protected:
  enum class Rules : uint8_t { kEmitted, kInferred };

  Generated Add(const std::function<void(RuleAssembler&)>& emit, Rules rules = Rules::kEmitted) {
    asmjit::CodeHolder holder;
    holder.init(asmjit::Environment::host());
    RuleAssembler a(&holder);
    emit(a);
    const std::span<const uint8_t> code(a.bufferData(), a.offset());
    const Address start = InstallCode(code);
    const UnwindTable table =
        rules == Rules::kEmitted ? a.Rules().value() : InferRules(code, start)->rules;
    ids_.push_back(ProcessCodeMap()
                       .Add({{start, code.size()}, {"generated"}, Tier::kBaseline, table})
                       .value());
    return start.As<void(Callback)>();
  }

  void TearDown() override {
    StopExceptionUnwinding();
    for (const RegionId id : ids_) (void)ProcessCodeMap().Remove(id);
  }

  std::vector<RegionId> ids_;
};

// As MSVC would have it: two registers in the home space, two pushed, and a frame of three pages.
void EmitLargeFrame(RuleAssembler& a) {
  a.mov(qword_ptr(rsp, 8), rbx);
  a.mov(qword_ptr(rsp, 16), rbp);
  a.push(rsi);
  a.mov(eax, 12'008);
  a.push(rdi);
  a.mov(r11, Address::Of(___chkstk_ms).value());
  a.call(r11);
  a.sub(rsp, rax);
  for (const Gp& saved : {rbx, rbp, rsi, rdi}) a.mov(saved, 0x41414140);
  a.call(rcx);
  a.mov(rbx, qword_ptr(rsp, 12'008 + 24));
  a.mov(rbp, qword_ptr(rsp, 12'008 + 32));
  a.add(rsp, 12'008);
  a.pop(rdi);
  a.pop(rsi);
  a.ret();
}

TEST_F(Jit, HomeSpaceAndStackProbesAreExactWhetherRulesAreEmittedOrInferred) {
  for (const Rules rules : {Rules::kEmitted, Rules::kInferred}) {
    const Generated generated = Add(EmitLargeFrame, rules);
    const VerifyReport report = Verify([generated] { generated([] {}); }).value();
    EXPECT_TRUE(report.exact()) << report;
    EXPECT_EQ(report.stopped_early, "");
    const UnwindRule body = CodeMap::Reader(ProcessCodeMap())
                                .RuleAt(Address::Of(generated) + 40)
                                .value_or(UnwindRule());
    EXPECT_EQ(ToString(body),
              "cfa=rsp+12032 ra=[cfa-8] rbx=[cfa] rsi=[cfa-16] rdi=[cfa-24] rbp=[cfa+8]");
  }
}

TEST_F(Jit, NoRuleMayReadBelowTheStackPointer) {
  const UnwindRule rule = layouts::AtEntry().With(Register::kRbx, Location::At(Register::kRsp, -8));
  EXPECT_FALSE(UnwindTableBuilder().Add({}, rule).Build().ok());
}

TEST_F(Jit, TheVerifierStepsThroughSystemCallsAndStopsAtAnException) {
  const VerifyReport calls = Verify([] { SwitchToThread(); }).value();
  EXPECT_TRUE(calls.exact()) << calls;
  EXPECT_EQ(calls.stopped_early, "");

  bool was_caught = false;
  const VerifyReport throws = Verify([&] {
                                try {
                                  throw std::runtime_error("thrown");
                                } catch (const std::runtime_error&) {
                                  was_caught = true;
                                }
                              }).value();
  EXPECT_TRUE(was_caught);
  EXPECT_TRUE(throws.exact()) << throws;
  EXPECT_EQ(throws.stopped_early, "the function raises an exception");
}

// Calls `generated` with a callback that throws, while values of ours are in every saved register.
// NOLINTNEXTLINE(clang-diagnostic-unknown-attributes): only GCC builds this.
[[gnu::noinline, gnu::optimize("O2")]] bool ExceptionPassesAndRegistersSurvive(
    Generated generated) {
  static volatile int64_t source = 1;
  const int64_t a = source + 1;
  const int64_t b = source + 2;
  const int64_t c = source + 3;
  const int64_t d = source + 4;
  const int64_t e = source + 5;
  const int64_t f = source + 6;
  try {
    generated([] { throw std::runtime_error("thrown"); });
  } catch (const std::runtime_error&) {
    return a == 2 && b == 3 && c == 4 && d == 5 && e == 6 && f == 7;
  }
  return false;
}

bool SystemKnows(Generated generated) {
  DWORD64 base = 0;
  return RtlLookupFunctionEntry(Address::Of(generated).value(), &base, nullptr) != nullptr;
}

TEST_F(Jit, ExceptionsPassThroughCodeFromBeforeAndAfterTheStart) {
  const Generated before = Add(EmitLargeFrame);
  EXPECT_FALSE(SystemKnows(before));
  StartExceptionUnwinding().OrAbort();
  // Its frame pointer lies above its saved registers, and its stack is realigned.
  const Generated after = Add([](RuleAssembler& a) {
    a.push(rbp);
    a.mov(rbp, rsp);
    a.push(rbx);
    a.push(r12);
    a.and_(rsp, -64);
    a.sub(rsp, 32);
    a.xor_(rbx, rbx);
    a.xor_(r12, r12);
    a.call(rcx);
    a.ud2();
  });
  EXPECT_TRUE(ExceptionPassesAndRegistersSurvive(before));
  EXPECT_TRUE(ExceptionPassesAndRegistersSurvive(after));

  ProcessCodeMap().Remove(ids_[0]).OrAbort();
  EXPECT_FALSE(SystemKnows(before));
  EXPECT_TRUE(SystemKnows(after));
  StopExceptionUnwinding();
  EXPECT_FALSE(SystemKnows(after));
}

TEST_F(Jit, ExceptionsPassThroughACalleeThatPopsItsArguments) {
  StartExceptionUnwinding().OrAbort();
  const Generated callee = Add([](RuleAssembler& a) {
    a.Assume(layouts::AtEntry(16));
    a.sub(rsp, 40);
    a.call(rcx);
    a.add(rsp, 40);
    a.ret(16);
  });
  const Generated caller = Add([callee](RuleAssembler& a) {
    a.push(rbx);
    a.mov(rbx, Address::Of(callee).value());
    a.push(1);
    a.push(2);
    a.CallPopping(rbx, 16);
    a.nop();
    a.pop(rbx);
    a.ret();
  });
  EXPECT_TRUE(ExceptionPassesAndRegistersSurvive(caller));
}

TEST_F(Jit, ToolsOfElfSystemsAreRefusedByName) {
  EXPECT_THAT(StartJitdump().error().message, HasSubstr("jitdump is not available on Windows"));
  EXPECT_THAT(StartPerfMap().error().message, HasSubstr("perf map is not available on Windows"));
  EXPECT_THAT(StartGdbJit().error().message, HasSubstr("not available on Windows"));
  EXPECT_THAT(StartProfiling({.read_jit_listings = true}).error().message,
              HasSubstr("no perf maps"));
}

// Another JIT's code, which it describes only to the system.
class OtherJit : public testing::Test {
 protected:
  OtherJit() {
    std::vector<uint8_t> bytes = {0x48, 0x8d, 0x64, 0x24, 0xd8,        // lea rsp, [rsp - 40]
                                  0xff, 0xd1,                          // call rcx
                                  0x48, 0x03, 0x25, 2,    0,    0, 0,  // add rsp, [rip + 2]
                                  0xc3, 0xcc};
    bytes.insert(bytes.end(), {40, 0, 0, 0, 0, 0, 0, 0});
    bytes.insert(bytes.end(), {1, 5, 1, 0, 5, 0x42, 0, 0});
    base_ = InstallCode(bytes).value();
  }

  // The share of the complete samples beneath the code that left it by a compiler's rule. Others
  // are marked, as when the collector is too slow to leave room for a copy of the stack.
  double ShareWalkedByTable() const {
    const Profile profile =
        ProfileOf({}, [this] { Address(base_).As<void(Callback)>()([] { SpinA(150); }); });
    double by_table = 0;
    for (const Profile::Sample& sample : profile.threads.at(0).samples) {
      for (const FrameIndex frame : profile.FramesOf(sample.stack)) {
        // It is [unknown] in a sample that came before the profiler had read the DLLs' rules.
        const bool is_generated =
            profile[profile[frame].function].kind != Profile::Function::Kind::kNative;
        if (is_generated && profile[frame].provenance == Provenance::kCompiler &&
            sample.quality == Profile::Sample::Quality::kComplete)
          ++by_table;
      }
    }
    const Tally beneath = TallyOf(profile, {";SpinA;"});
    EXPECT_GT(beneath.complete, 10);
    return by_table / static_cast<double>(beneath.complete);
  }

  DWORD64 base_ = 0;
  RUNTIME_FUNCTION function_{0, 15, 24};
};

TEST_F(OtherJit, ATableIsReadForAsLongAsItIsRegistered) {
  ASSERT_TRUE(RtlAddFunctionTable(&function_, 1, base_));
  EXPECT_GE(ShareWalkedByTable(), 1);
  RtlDeleteFunctionTable(&function_);
  EXPECT_EQ(ShareWalkedByTable(), 0);
}

TEST_F(OtherJit, AGrowableTableIsRead) {
  void* table = nullptr;
  internal::FindInNtdll<DWORD(void**, RUNTIME_FUNCTION*, DWORD, DWORD, DWORD64, DWORD64)>(
      "RtlAddGrowableFunctionTable")(&table, &function_, 0, 1, base_, base_ + 4096);
  internal::FindInNtdll<void(void*, DWORD)>("RtlGrowFunctionTable")(table, 1);
  EXPECT_GE(ShareWalkedByTable(), 1);
  internal::FindInNtdll<void(void*)>("RtlDeleteGrowableFunctionTable")(table);
}

TEST_F(OtherJit, ACallbackIsAsked) {
  const auto find = [](DWORD64 /*pc*/, void* function) {
    return static_cast<RUNTIME_FUNCTION*>(function);
  };
  ASSERT_TRUE(RtlInstallFunctionTableCallback(base_ | 3, base_, 16, find, &function_, nullptr));
  EXPECT_GE(ShareWalkedByTable(), 1);
  RtlDeleteFunctionTable(Address(base_ | 3).As<RUNTIME_FUNCTION>());
}

}  // namespace
}  // namespace vmp::test
