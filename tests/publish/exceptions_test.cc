// StartExceptionUnwinding, under the real libgcc and the real LLVM libunwind.
#include "tests/publish/small_jit_fixture.h"

namespace vmp::test {
namespace {

using Exceptions = SmallJit;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kCaughtUntilWithdrawn =
    "earlier: 2103 3\nlater: 2103 3\nmoved: 2103 3\nterminate\n";

TEST_F(Exceptions, PassThroughGeneratedCodeUnderLibgcc) {
  EXPECT_EQ(Output("build g++ thrower.cc -std=c++20; ./app remove"), kCaughtUntilWithdrawn);
  EXPECT_EQ(Output("./app stop"), kCaughtUntilWithdrawn);
  EXPECT_EQ(Output("vmp record -o p.folded -- ./app stop"), kCaughtUntilWithdrawn);
}

// Version 13 replaced the list of registered code with a tree.
TEST_F(Exceptions, PassUnderLibgcc14) {
  EXPECT_EQ(Output(R"(build g++ thrower.cc -std=c++20; LD_PRELOAD=${LIBGCC_14:?} ./app)"),
            kCaughtUntilWithdrawn);
}

TEST_F(Exceptions, PassUnderALibgccThatIsLinkedStatically) {
  EXPECT_EQ(
      Output("build_static g++ thrower.cc -std=c++20 -static-libgcc -static-libstdc++; ./app"),
      kCaughtUntilWithdrawn);
}

TEST_F(Exceptions, PassThroughGeneratedCodeUnderLlvmsLibunwind) {
  Output(
      "build clang++-19 thrower.cc -std=c++20 -stdlib=libc++ --unwindlib=libunwind -lunwind "
      "--rtlib=compiler-rt");
  EXPECT_THAT(Output("LD_DEBUG=bindings ./app 2>&1 | grep 'libc++abi.*_Unwind_RaiseException'"),
              HasSubstr("libunwind.so"));
  EXPECT_EQ(Output("./app remove"), kCaughtUntilWithdrawn);
  EXPECT_EQ(Output("./app stop"), kCaughtUntilWithdrawn);
}

// `wide` is entered by a tail call that grows its arguments, and `narrow` through the adaptor.
TEST_F(Exceptions, BothUnwindersCrossTheTestVmsTailCallsAndAdaptors) {
  Output(R"(build g++ system_backtrace.cc -std=c++20 -shared -fPIC
    cat >s.vm <<END
      fn order(a, b) { return 0; }
      fn narrow(n) { return length(sort(array(2), order)) + n; }
      let indirect = narrow;
      fn wide(a, b, c, d, e, f, g) { return indirect(a, b, c) + 1; }
      fn grow(n) { return wide(n, 2, 3, 4, 5, 6, 7); }
      fn top() { return grow(1) + 1; }
      top();
      top();
END)");
  for (const std::string unwinder : {"", " libunwind.so.1"}) {
    const std::string run = "LD_PRELOAD='./app" + unwinder + "' jit_test_vm --tier jit s.vm";
    EXPECT_THAT(Output(run + " --exception-unwinding | tail -1"),
                ContainsRegex("narrow;[a-z ]*adaptor;wide;top;.*root"));
    EXPECT_THAT(Output(run), Not(HasSubstr("root")));
  }
}

}  // namespace
}  // namespace vmp::test
