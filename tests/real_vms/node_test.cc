#include <gmock/gmock.h>

#include <fstream>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

// $node is the program under test, and $scripts this directory.
class Node : public InstalledTree, public testing::WithParamInterface<const char*> {
 protected:
  CommandResult WithNode(const std::string& commands) const {
    return Run(std::string("node=$(PATH=${PATH#*:/usr/bin:/bin:} command -v ") + GetParam() +
               ") scripts=$tree/tests/real_vms\n" + commands);
  }

  // The stretch leaves out start-up, when the addon is not there yet.
  double ExactShare(const std::string& script) const {
    const CommandResult result = WithNode(
        "between_cpu_times.sh 3000 8000 verify --gap 5 --steps 1000 -- $node " + script + " 9");
    EXPECT_EQ(result.status, 0) << result.err;
    std::cout << result.err;
    return ShareAfter("exact at", result.err, 20'000);
  }

  bool HasStack(const std::string& pattern) const {
    return Run("grep -qE '" + pattern + "' p.folded").status == 0;
  }
};

INSTANTIATE_TEST_SUITE_P(Versions, Node, testing::Values("node", "conda-node24"));

TEST_P(Node, MixedJavaScriptIsExact) { EXPECT_GE(ExactShare("$scripts/mixed.js"), 0.999); }

TEST_P(Node, WebAssemblyTailCallsAreExact) {
  EXPECT_GE(ExactShare("$scripts/tail_calls.js"), 0.995);
}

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
  EXPECT_EQ(WithNode("vmp record -o p.folded -- $node $scripts/tail_calls.js 1").out, "done\n");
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

// V8's profiler charges an inlined function, where we charge its caller. So nothing is inlined.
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
