#include <gmock/gmock.h>

#include <fstream>
#include <iterator>
#include <sstream>

#include "tests/real_vms/node_fixture.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

INSTANTIATE_TEST_SUITE_P(Versions, Node, testing::Values("node", "conda-node24"));

TEST_P(Node, EveryKindOfFrameLiesBetweenNativeOnes) {
  const CommandResult result =
      WithNode("vmp record --hz 4000 -o p.folded -- $node $scripts/mixed.js 2");
  EXPECT_EQ(result.out, "done\n") << result.err;
  EXPECT_TRUE(HasStack(R"(^_start;.*;Module._compile \[interpreted\];.*;work \[baseline\];)"));
  EXPECT_TRUE(HasStack(R"(^_start;.*;fibonacci \[optimized\];fibonacci \[optimized\])"));
  EXPECT_TRUE(HasStack(R"(^_start;.*;Builtin:ArrayTimSort \[stub\];.*byLength \[)"));
  EXPECT_TRUE(HasStack(R"(^_start;.*;RegExp:.b\[a-z\].* \[stub\])"));
  EXPECT_TRUE(HasStack(R"(^_start;.*;work \[.*;[^;]*v8::internal::JsonStringifier::)"));
}

TEST_P(Node, WebAssemblyIsNamedAndItsTailCallsLeaveNoFrames) {
  // Node 24 would inline one function into the other, and does not say so.
  EXPECT_EQ(
      WithNode("vmp record -o p.folded -- $node --no-wasm-inlining $scripts/tail_calls.js 1").out,
      "done\n");
  EXPECT_GT(Count("narrow ["), 0);
  EXPECT_GT(Count("wide ["), 0);
  EXPECT_FALSE(HasStack("narrow.*wide|wide.*narrow"));
}

TEST_P(Node, SamplesHaveTheLineThatRan) {
  std::ofstream(directory / "app.js") << R"(function spin() {
  let x = 1;

  for (let i = 0; i < 1e5; ++i) x = (x * 31 + i) % 1009;
  return x;
}
while (process.cpuUsage().user < 1.5e6) spin();
)";
  std::ofstream(directory / "count.js") << R"(
const {shared, threads} = JSON.parse(require('node:fs').readFileSync('p.json'));
const {stackTable, frameTable, funcTable, stringArray} = shared;
const lines = threads.flatMap(({samples}) => samples.stack).flatMap((stack) => {
  for (; stack !== null; stack = stackTable.prefix[stack]) {
    const frame = stackTable.frame[stack];
    if (stringArray[funcTable.name[frameTable.func[frame]]] === 'spin') return [frameTable.line[frame]];
  }
  return [];
});
console.log(`on line 4: ${lines.filter((line) => line === 4).length} of ${lines.length}`);
)";
  for (const std::string tier : {"--no-turbo-inlining", "--no-opt --no-maglev"}) {
    const CommandResult result = WithNode("vmp record -o p.json -- $node --no-sparkplug " + tier +
                                          " app.js; $node count.js");
    EXPECT_GE(ShareAfter("on line 4:", result.out, 50), 0.9) << tier << result.err;
  }
}

// A short run has too few samples for the targets, which tests/conformance/node_test.cc asserts.
TEST_P(Node, StacksAreThoseThatTheProgramRecords) {
  const std::string report = CheckKnownPaths("", 2);
  EXPECT_GE(ShareAfter("right stacks:", report, 200), 0.97);
  EXPECT_GE(ShareAfter("calls with the right line:", report, 1000), 0.9);
}

TEST_P(Node, TheInterpreterKeepsItsFunctionAsItEntersAndLeaves) {
  EXPECT_GE(ShareAfter("right stacks:", CheckKnownPaths("--jitless", 1), 200), 0.99);
}

// V8 makes a frame for each function that was inlined. The outer ones wait, with no interpreter's
// frame yet, until the innermost returns.
TEST_P(Node, TheCallersOfADeoptimizedFunctionKeepTheirNames) {
  const CommandResult result = RecordWithNatives(R"(
function inner(slow) { if (slow) spin(); return 1; }
function middle(slow) { return inner(slow) + 1; }
function outer(slow) { return middle(slow) + 1; }
%NeverOptimizeFunction(spin);
for (const f of [inner, middle, outer]) %PrepareFunctionForOptimization(f);
outer(false);
%OptimizeFunctionOnNextCall(outer);
outer(false);
outer(true);
)");
  EXPECT_GT(Count("EnterAt", "all.folded"), 100) << result.err;
  EXPECT_EQ(Count(";outer;middle;inner;spin"), Count(";spin"));
}

// V8 points the return address of such a frame at an exit to the deoptimizer, far from the call.
TEST_P(Node, AFrameThatAwaitsDeoptimizationKeepsItsInlinedFunctions) {
  for (const std::string optimize : {"OptimizeFunctionOnNextCall", "OptimizeMaglevOnNextCall"}) {
    const CommandResult result = RecordWithNatives(R"(
function inner(slow) { if (slow) { %DeoptimizeFunction(outer); spin(); } return 1; }
function before() { return inner(false) + 1; }
function middle(slow) { return inner(slow) + 1; }
function after() { return inner(false) + 1; }
function outer(slow) { return before() + middle(slow) + after(); }
%NeverOptimizeFunction(inner);
for (const f of [before, middle, after, outer]) %PrepareFunctionForOptimization(f);
outer(false);
outer(false);
%)" + optimize + R"((outer);
outer(false);
outer(true);
)");
    EXPECT_GT(Count(";outer;middle;inner;spin"), 100) << optimize << result.err;
    EXPECT_EQ(Count(";outer;middle;inner;spin"), Count(";spin")) << optimize;
    // Node 20 has no Maglev, and stays in the interpreter.
    if (GetParam() != std::string("node") || optimize == "OptimizeFunctionOnNextCall") {
      EXPECT_GT(Count(";outer [optimized];middle [inlined];", "all.folded"), 100) << optimize;
    }
  }
}

TEST_P(Node, TheAddonsOwnWorkIsOneNote) {
  const CommandResult result = WithNode(R"sh(vmp record --hz 4000 -o p.folded -- $node -e '
    for (let i = 0; i < 20000; ++i) new Function(`return ${i}`)();')sh");
  EXPECT_GT(Count(";[vm_profiler]"), 20) << result.err;
  EXPECT_FALSE(HasStack(R"(\[vm_profiler\];([^[]|\[[^k]))"));
  EXPECT_FALSE(HasStack("v8_adapter::.*OnAdded"));
}

TEST_P(Node, WorkersHaveTheirFramesAndMayComeAndGo) {
  std::ofstream(directory / "app.js") << R"(
const {Worker, isMainThread} = require('node:worker_threads');
function inWorker() { let x = 0; for (let i = 0; i < 1e8; ++i) x = (x + i) % 1009; return x; }
const start = (left) => new Worker(__filename).on('exit', () => left > 0 && start(left - 1));
if (isMainThread) [start(1), start(1)]; else console.log(inWorker());
)";
  const CommandResult result =
      WithNode("$node app.js >expected; vmp record -o p.folded -- $node app.js | cmp - expected");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_TRUE(HasStack(R"(node::worker::Worker::Run\(\);.*;inWorker \[optimized\])"));
  EXPECT_GT(Count(";inWorker ["), 200);
  EXPECT_THAT(result.err, testing::Not(testing::HasSubstr("cannot read the code objects")));
}

// Were each module to cost more than the last, these would take ten times as long as a plain run.
TEST_P(Node, ManyWebAssemblyModulesCostLittle) {
  const auto seconds = [this](const std::string& launcher) {
    return std::stod(
               WithNode(
                   launcher +
                   R"sh($node -e 'require(process.argv[1]); console.log(process.cpuUsage().user + process.cpuUsage().system)' \
        "$tree/tests/benchmarks/workloads/wasm_modules.cjs" 8000)sh")
                   .out) /
           1e6;
  };
  EXPECT_LT(seconds("vmp record -o p.folded -- "), 4 * seconds(""));
}

TEST_P(Node, DeadFunctionsAreForgottenAndLiveOnesAreNot) {
  std::ofstream(directory / "app.js") << R"(
function survivor(turns) { let x = 0; while (turns--) x = (x + turns) % 1009; return x; }
survivor(1);
require(process.argv[3]);
survivor(3e7);)";
  std::istringstream sizes(
      WithNode(
          R"(vmp record -o p.folded -- $node --jitless --no-flush-bytecode --no-compilation-cache \
      --expose-gc app.js 200000 "$tree/tests/benchmarks/workloads/dead_functions.cjs")")
          .out);
  const std::vector<int> mebibytes{std::istream_iterator<int>(sizes), {}};
  ASSERT_EQ(mebibytes.size(), 5);
  // The size swings by up to 40 MiB between sweeps. Keeping those 120,000 functions would take 100.
  EXPECT_LT(mebibytes[4] - mebibytes[1], 55);
  EXPECT_GT(Count(";survivor [interpreted]"), 100);
}

TEST_P(Node, ItsOwnOptionsAndChildrenAreKept) {
  std::ofstream(directory / "first.js") << "console.log('first');";
  const CommandResult result =
      WithNode(R"(NODE_OPTIONS='--require ./first.js' vmp record -o p.folded -- \
    $node -e 'child_process.execFileSync(process.execPath, ["--no-addons", "-p", "2"], {stdio: "inherit"})')");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(result.out, "first\nfirst\n2\n");
}

TEST_P(Node, WhereTheAddonIsForbiddenItSaysSoAndRecordsNativeFrames) {
  const CommandResult result =
      WithNode("vmp record -o p.folded -- $node --no-addons $scripts/mixed.js 0.5");
  EXPECT_EQ(result.out, "done\n");
  EXPECT_THAT(
      result.err,
      HasSubstr("only native frames were recorded, since Node's --no-addons forbids the addon"));
  EXPECT_GT(Count("v8::internal::"), 0);

  const CommandResult restricted = WithNode(
      R"(flag=$($node --help | grep -om1 -- '--[a-z-]*permission'); vmp record -o p.folded -- $node $flag -p 2)");
  EXPECT_EQ(restricted.out, "2\n");
  EXPECT_THAT(restricted.err, HasSubstr("permission forbids the addon"));
}

TEST_P(Node, WhereNoAddonFitsItSaysSoAndRecordsNativeFrames) {
  const CommandResult result =
      WithNode(R"(cp -r "$examples/../../.." copy; rm copy/lib/vm_profiler/*.node
    copy/bin/vmp record -o p.folded -- $node $scripts/mixed.js 0.5)");
  EXPECT_EQ(result.out, "done\n");
  EXPECT_THAT(result.err, HasSubstr("no addon fits this Node's V8"));
  EXPECT_GT(Count("v8::internal::"), 0);
}

}  // namespace
}  // namespace vmp::test
