// Runs the adapter in this process, with each of LLVM's linkers. `./dev conformance llvm` compiles
// this file against the other versions of LLVM.
#include <gmock/gmock.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>

#include <ctime>
#include <sstream>

#include "tests/real_vms/llvm_support.h"
#include "vm_profiler/adapters/llvm/orc_listener.h"
#include "vm_profiler/export.h"
#include "vm_profiler/verifier.h"

namespace vmp::test {
namespace {

namespace orc = llvm::orc;
using testing::ElementsAre;

// `outer` has `middle` inlined twice, and the first of those has `inner` inlined. `apart` is in a
// section of its own, so that it has the same offset in the object file as `first`.
constexpr const char* kModule = R"(
declare i64 @host(i64)
define i64 @first(i64 %n) noinline nounwind !dbg !10 {
  %r = add i64 %n, 1, !dbg !20
  ret i64 %r, !dbg !20
}
define i64 @apart(i64 %n) noinline nounwind section ".text.apart" !dbg !11 {
  %a = call i64 @host(i64 %n), !dbg !21
  %r = add i64 %a, %n, !dbg !21
  ret i64 %r, !dbg !21
}
define i64 @outer(i64 %n) nounwind !dbg !12 {
  %a = call i64 @host(i64 %n), !dbg !24
  %b = call i64 @host(i64 %a), !dbg !26
  %c = call i64 @apart(i64 %b), !dbg !27
  %d = call i64 @first(i64 %c), !dbg !27
  %r = add i64 %d, %n, !dbg !27
  ret i64 %r, !dbg !27
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!3}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "app.toy", directory: "/src")
!2 = !DIFile(filename: "lib.toy", directory: "/src")
!3 = !{i32 2, !"Debug Info Version", i32 3}
!4 = !DISubroutineType(types: !{})
!10 = distinct !DISubprogram(name: "first", file: !1, line: 1, type: !4, unit: !0, spFlags: DISPFlagDefinition)
!11 = distinct !DISubprogram(name: "apart", file: !1, line: 5, type: !4, unit: !0, spFlags: DISPFlagDefinition)
!12 = distinct !DISubprogram(name: "outer", file: !1, line: 10, type: !4, unit: !0, spFlags: DISPFlagDefinition)
!13 = distinct !DISubprogram(name: "middle", file: !1, line: 20, type: !4, unit: !0, spFlags: DISPFlagDefinition)
!14 = distinct !DISubprogram(name: "inner", file: !2, line: 30, type: !4, unit: !0, spFlags: DISPFlagDefinition)
!20 = !DILocation(line: 2, scope: !10)
!21 = !DILocation(line: 6, column: 1, scope: !11)
!22 = distinct !DILocation(line: 11, column: 2, scope: !12)
!23 = distinct !DILocation(line: 21, column: 3, scope: !13, inlinedAt: !22)
!24 = !DILocation(line: 31, column: 4, scope: !14, inlinedAt: !23)
!25 = distinct !DILocation(line: 12, column: 5, scope: !12)
!26 = !DILocation(line: 22, column: 6, scope: !13, inlinedAt: !25)
!27 = !DILocation(line: 13, scope: !12)
)";

std::vector<Address> calls_of_host;

int64_t Host(int64_t value) {
  calls_of_host.emplace_back(Address::Of(__builtin_return_address(0)).value() - 1);
  return value;
}

// Each frame at the address, as "function (file:line) at line:column".
std::vector<std::string> FramesAt(Address address) {
  const std::optional<CodeLocation> location = CodeMap::Reader(ProcessCodeMap()).Find(address);
  const auto description = location ? ProcessCodeMap().Describe(*location) : std::nullopt;
  if (!description) return {};
  std::vector<std::string> frames;
  for (const auto& [function, position] : description->frames) {
    std::ostringstream text;
    text << function.name << " (" << function.file << ':' << function.line << ") at "
         << position.line << ':' << position.column;
    frames.push_back(text.str());
  }
  return frames;
}

bool IsRegistered(LlvmFunction function) { return !FramesAt(Address::Of(function)).empty(); }

std::vector<std::string> RegionsThatRan(const VerifyReport& report) {
  std::vector<std::string> names;
  for (const RegionCoverage& region : report.coverage) {
    if (region.reached_count > 0) names.push_back(region.name);
  }
  return names;
}

enum class Linker : uint8_t { kDefault, kRuntimeDyld, kJitLink };

class EachLinker : public testing::TestWithParam<Linker> {
 protected:
  // The callbacks take any arguments, because theirs differ between the versions of LLVM.
  template <typename Builder>
  static auto Create() {
    InitializeLlvm();
    calls_of_host.clear();
    Builder builder;
    if (GetParam() == Linker::kRuntimeDyld) {
      builder.setObjectLinkingLayerCreator([](orc::ExecutionSession& session, auto&&...) {
        return std::make_unique<orc::RTDyldObjectLinkingLayer>(
            session, [](auto&&...) { return std::make_unique<llvm::SectionMemoryManager>(); });
      });
    } else if (GetParam() == Linker::kJitLink) {
      orc::JITTargetMachineBuilder machine = kOrExit(orc::JITTargetMachineBuilder::detectHost());
      machine.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
      builder.setJITTargetMachineBuilder(machine);
      builder.setObjectLinkingLayerCreator([](orc::ExecutionSession& session, auto&&...) {
        return std::make_unique<orc::ObjectLinkingLayer>(session);
      });
    }
    auto jit = kOrExit(builder.create());
    ProfileLlvmJit(*jit).OrAbort();
    Define(*jit, "host", Host);
    return jit;
  }
};

TEST_P(EachLinker, IsExactAtEveryInstruction) {
  const auto jit = Create<orc::LLJITBuilder>();
  kOrExit(jit->addIRModule(ParseModule(kModule)));
  const LlvmFunction outer = LookUp(*jit, "outer");
  const VerifyReport report = Verify([outer] { outer(1); }).value();
  EXPECT_TRUE(report.exact()) << report;
  EXPECT_THAT(RegionsThatRan(report), testing::IsSupersetOf({"outer", "apart", "first"}));
  if (GetParam() == Linker::kJitLink) {
    EXPECT_THAT(RegionsThatRan(report), testing::Contains("host@plt"));
  }
}

TEST_P(EachLinker, ShowsInlinedFunctionsAsFrames) {
  const auto jit = Create<orc::LLJITBuilder>();
  kOrExit(jit->addIRModule(ParseModule(kModule)));
  LookUp(*jit, "outer")(1);
  ASSERT_EQ(calls_of_host.size(), 3);
  EXPECT_THAT(FramesAt(calls_of_host[0]),
              ElementsAre("outer (/src/app.toy:10) at 11:2", "middle (/src/app.toy:20) at 21:3",
                          "inner (/src/lib.toy:30) at 31:4"));
  EXPECT_THAT(FramesAt(calls_of_host[1]),
              ElementsAre("outer (/src/app.toy:10) at 12:5", "middle (/src/app.toy:20) at 22:6"));
  EXPECT_THAT(FramesAt(calls_of_host[2]), ElementsAre("apart (/src/app.toy:5) at 6:1"));
}

TEST_P(EachLinker, RemovesRegionsWithTheirModule) {
  auto jit = Create<orc::LLJITBuilder>();
  kOrExit(jit->addIRModule(ParseModule("define i64 @kept(i64 %n) { ret i64 %n }")));
  const LlvmFunction kept = LookUp(*jit, "kept");
  {
    const orc::ResourceTrackerSP tracker = jit->getMainJITDylib().createResourceTracker();
    const orc::ResourceTrackerSP heir = jit->getMainJITDylib().createResourceTracker();
    kOrExit(jit->addIRModule(tracker, ParseModule(kModule)));
    const LlvmFunction outer = LookUp(*jit, "outer");
    tracker->transferTo(*heir);
    EXPECT_TRUE(IsRegistered(outer));
    kOrExit(heir->remove());
    EXPECT_FALSE(IsRegistered(outer));
  }
  EXPECT_TRUE(IsRegistered(kept));
  jit.reset();
  EXPECT_FALSE(IsRegistered(kept));
}

TEST_P(EachLinker, ASampleInTheLazyCompilerHasAWholeStack) {
  auto jit = Create<orc::LLLazyJITBuilder>();
  kOrExit(jit->addLazyIRModule(ParseModule(kModule)));
  const LlvmFunction outer = LookUp(*jit, "outer");
  jit->getIRTransformLayer().setTransform([](orc::ThreadSafeModule module, auto&) {
    for (const std::clock_t start = std::clock(); std::clock() - start < CLOCKS_PER_SEC / 20;) {
    }
    return module;
  });
  RegisterThisThread("main").OrAbort();
  StartProfiling({.clock = Clock::kCpu, .hz = 1000}).OrAbort();
  EXPECT_EQ(outer(1), 4);
  std::ostringstream folded;
  Export(StopProfiling().value(), Format::kFolded, folded).OrAbort();
  UnregisterThisThread();
  EXPECT_THAT(
      folded.str(),
      testing::ContainsRegex(";main;[^\n]*"
                             R"(;outer \[jit\];compile apart \[stub\];lazy resolver \[stub\];)"));

  EXPECT_TRUE(IsRegistered(outer));
  jit.reset();
  EXPECT_FALSE(IsRegistered(outer));
}

TEST_P(EachLinker, TheLazyResolverIsExactAtEveryInstruction) {
  const auto jit = Create<orc::LLLazyJITBuilder>();
  kOrExit(jit->addLazyIRModule(ParseModule(kModule)));
  const LlvmFunction stub = LookUp(*jit, "first");
  // With the body already compiled, the resolver only looks it up, which is few enough steps.
  LookUp(jit->getExecutionSession(), *jit->getJITDylibByName("main.impl"), "first");
  const VerifyReport report = Verify([stub] { stub(1); }).value();
  // The lookup runs in LLVM's library, whose own unwind data is wrong in a few epilogues. Every
  // other walk must be right.
  uint64_t excused = 0;
  for (const Mismatch& mismatch : report.mismatches) {
    if (mismatch.place.starts_with("libLLVM") && mismatch.actual.front() == mismatch.place)
      excused += mismatch.steps;
  }
  EXPECT_EQ(report.exact_steps + excused, report.steps) << report;
  EXPECT_LT(excused, report.steps / 100) << report;
  EXPECT_THAT(RegionsThatRan(report),
              testing::UnorderedElementsAre("lazy stub for first", "compile first", "lazy resolver",
                                            "first"));
}

INSTANTIATE_TEST_SUITE_P(, EachLinker,
                         testing::Values(Linker::kDefault, Linker::kRuntimeDyld, Linker::kJitLink));

}  // namespace
}  // namespace vmp::test
