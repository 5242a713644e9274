// The checks of the Node adapter that need long runs.
#include <fstream>

#include "tests/real_vms/node_fixture.h"

namespace vmp::test {
namespace {

INSTANTIATE_TEST_SUITE_P(Versions, Node, testing::Values("node", "conda-node24", "conda-node26"));

TEST_P(Node, StacksOfEveryTierAreThoseThatTheProgramRecords) {
  const std::string report = CheckKnownPaths("", 15);
  EXPECT_GE(ShareAfter("right stacks:", report, 5000), 0.995);
  EXPECT_LT(ShareAfter("wrong and unmarked:", report, 5000), 0.001);
  // Maglev gives the calls in some loops the line of the loop.
  EXPECT_GE(ShareAfter("calls with the right line:", report, 5000), 0.95);
  for (const std::string tier : {"interpreted", "baseline", "optimized", "inlined"})
    EXPECT_GE(ShareAfter(tier + " frames:", report, 5000), 0.02) << tier;
}

TEST_P(Node, InterpretedStacksAreThoseThatTheProgramRecords) {
  const std::string report = CheckKnownPaths("--jitless", 5);
  EXPECT_GE(ShareAfter("right stacks:", report, 5000), 0.995);
  EXPECT_LT(ShareAfter("wrong and unmarked:", report, 5000), 0.001);
  EXPECT_GE(ShareAfter("calls with the right line:", report, 5000), 0.999);
  // These samples pass with no callee, so the adapter must not put many more under that name.
  EXPECT_LT(ShareAfter("before its function is entered:", report, 5000), 0.03);
}

TEST_P(Node, CodeForARunningLoopHasItsFunctionsName) {
  std::ofstream(directory / "app.js")
      << "function sole() { let x = 0; for (let i = 0; i < 2e8; ++i) x = (x + i) % 1009; } sole();";
  for (const std::string flags : {"", "--no-turbofan"}) {
    WithNode("vmp record -o p.folded -- $node " + flags + " app.js");
    EXPECT_GT(Count(";sole ["), 100) << flags;
    EXPECT_EQ(Count(";sole ["), Count("sole [")) << flags;
    EXPECT_FALSE(HasStack(R"(;sole \[.*;sole \[)")) << flags;
  }
}

TEST_P(Node, TheTypeScriptCompilersStacksAreComplete) {
  const CommandResult result =
      WithNode(R"sh(modules=$(dirname "$(realpath "$tree/$PACKAGE_LOCK")")/node_modules
    cp -r "$modules/eslint/lib" project
    vmp record -o p.folded -- $node "$modules/typescript/lib/tsc.js" --noEmit --allowJs --checkJs \
      --target es2022 --module commonjs project/rules/*.js)sh");
  std::cout << result.err;
  EXPECT_THAT(result.out, testing::HasSubstr("error TS"));
  EXPECT_THAT(result.err, testing::Not(testing::HasSubstr("cannot read the code objects")));
  EXPECT_GE(ShareAfter("Complete stacks:", result.err, 5000), 0.995);
}

TEST_P(Node, MixedJavaScriptIsExact) { EXPECT_GE(ExactShare("$scripts/mixed.js"), 0.999); }

TEST_P(Node, WebAssemblyTailCallsAreExact) {
  EXPECT_GE(ExactShare("$scripts/tail_calls.js"), 0.995);
}

TEST_P(Node, CodeIsFollowedAsTheCollectorMovesIt) {
  const CommandResult result = WithNode(
      "between_cpu_times.sh 1500 4500 record -o p.folded -- $node --compact-on-every-full-gc "
      "--gc-global $scripts/mixed.js 5.5");
  EXPECT_EQ(result.out, "done\n") << result.err;
  EXPECT_GE(ShareAfter("Complete stacks:", result.err, 500), 0.99);
  EXPECT_GT(Count("EvacuatePages") + Count("::Evacuate"), 0);
  EXPECT_GT(Count(";fibonacci ["), 0);
}

// Nothing is inlined, so that both profilers charge the same function whatever V8's tables say.
TEST_P(Node, TheTypeScriptCompilerIsUnharmedNamedAndAgreesWithV8sProfiler) {
  const CommandResult result =
      WithNode(R"sh(modules=$(dirname "$(realpath "$tree/$PACKAGE_LOCK")")/node_modules
    cp -r "$modules/eslint/lib" project
    set -- "$modules/typescript/lib/tsc.js" --noEmit --allowJs --checkJs --target es2022 --module commonjs project/rules/*.js
    $node "$@" >expected; echo $? >>expected
    vmp record --hz 2000 -o ours.cpuprofile -- $node --no-turbo-inlining --no-maglev-inlining --cpu-prof --cpu-prof-interval=500 \
      --cpu-prof-name=v8s.cpuprofile "$@" >actual; echo $? >>actual
    grep -q 'error TS' actual && cmp expected actual && $node $scripts/compare_profiles.js ours.cpuprofile v8s.cpuprofile tsc.js)sh");
  std::cout << result.out;
  EXPECT_GE(ShareAfter("named frames:", result.out, 50'000), 0.995) << result.err;
  EXPECT_GE(ShareAfter("as V8 would walk:", result.out, 10), 0.8);
}

}  // namespace
}  // namespace vmp::test
