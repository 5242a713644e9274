// Usage: llvm_tail_calls none|all SECONDS
// Runs tailcc functions of 1 and 12 arguments in an LLJIT, with that choice of frame pointers.
#include <ctime>
#include <iostream>

#include "tests/real_vms/llvm_support.h"
#include "vm_profiler/adapters/llvm/orc_listener.h"

namespace {

// `wide` never returns itself, and `step` has no unwind data.
// The division makes step slow enough that each of its callers is sure to have samples in it.
constexpr const char* kModule = R"(
define tailcc i64 @step(i64 %n) noinline nounwind #0 {
  %square = mul i64 %n, %n
  %same = udiv i64 %square, %n
  %next = sub i64 %same, 1
  ret i64 %next
}
define tailcc i64 @narrow(i64 %n) noinline uwtable #0 !dbg !3 {
  %is_done = icmp eq i64 %n, 0, !dbg !5
  br i1 %is_done, label %done, label %more, !dbg !5
done:
  ret i64 42, !dbg !5
more:
  %m = call tailcc i64 @step(i64 %n), !dbg !6
  %r = musttail call tailcc i64 @wide(i64 %n, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7, i64 8, i64 9, i64 10, i64 %m), !dbg !6
  ret i64 %r, !dbg !6
}
define tailcc i64 @wide(i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64 %ten, i64 %m) noinline uwtable #0 {
  %nine = call tailcc i64 @step(i64 %ten)
  %sum = add i64 %m, %nine
  %n = sub i64 %sum, 9
  %r = musttail call tailcc i64 @narrow(i64 %n)
  ret i64 %r
}
define i64 @drive(i64 %n) uwtable #0 {
  %a = call tailcc i64 @narrow(i64 %n)
  %b = call tailcc i64 @wide(i64 0, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7, i64 8, i64 9, i64 10, i64 %n)
  %sum = add i64 %a, %b
  ret i64 %sum
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "loop.toy", directory: "/src")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "narrow", file: !1, line: 7, type: !4, unit: !0, spFlags: DISPFlagDefinition)
!4 = !DISubroutineType(types: !{})
!5 = !DILocation(line: 8, scope: !3)
!6 = !DILocation(line: 9, scope: !3)
)";

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  using vmp::test::kOrExit;
  vmp::test::InitializeLlvm();
  const std::unique_ptr<llvm::orc::LLJIT> jit = kOrExit(llvm::orc::LLJITBuilder().create());
  vmp::ProfileLlvmJit(*jit).OrAbort();
  kOrExit(jit->addIRModule(vmp::test::ParseModule(
      kModule + std::string(R"(attributes #0 = {"frame-pointer"=")") + argv[1] + "\"}")));
  const vmp::test::LlvmFunction drive = vmp::test::LookUp(*jit, "drive");

  // Some versions of LLVM miscompile these calls.
  const std::clock_t end =
      std::clock() + static_cast<std::clock_t>(std::strtod(argv[2], nullptr) * CLOCKS_PER_SEC);
  while (std::clock() < end) {
    for (int turn = 0; turn < 1000; ++turn) {
      if (drive(20) != 84) return 1;
    }
  }
  std::cout << "done\n";
}
