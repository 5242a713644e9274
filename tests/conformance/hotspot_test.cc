// The HotSpot adapter on JDK 17 and 25.
#include <gmock/gmock.h>

#include "tests/real_vms/java_paths.h"
#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

constexpr const char* kFindJdks = R"sh(set -e
  jdk17=/usr/lib/jvm/default-java
  jdk25=$(dirname "$(dirname "$(realpath "$(command -v conda-java25)")")")
)sh";

// The Apache libraries that are part of the JDK, without the few files that need JDK 25 itself.
constexpr const char* kUnpackSources = R"sh(
  apache=java.xml/com/sun/org/apache
  unzip -q "$jdk25/lib/src.zip" "$apache/bcel/*" "$apache/xpath/*" "$apache/xml/internal/dtm/*" -x '*/jaxp/*'
  find java.xml -name '*.java' >files
  javac="$jdk/bin/javac -nowarn -d out --patch-module java.xml=java.xml @files"
)sh";

// Two of the methods stay interpreted, so that many calls go through adapters.
constexpr const char* kMixed =
    "-XX:CompileCommand=quiet -XX:CompileCommand=exclude,Paths*::wide "
    "-XX:CompileCommand=exclude,Paths*::second";

class HotSpot : public InstalledTree, public testing::WithParamInterface<int> {
 protected:
  CommandResult RunWithJdk(const std::string& commands) const {
    const CommandResult result =
        Run(kFindJdks + ("jdk=$jdk" + std::to_string(GetParam())) + '\n' + commands);
    EXPECT_EQ(result.status, 0) << result.err;
    return result;
  }

  PathTally RecordPaths(const std::string& options, const std::string& mode = "") const {
    RunWithJdk(kBuildJavaPaths + ("vmp record -o p.json -- $jdk/bin/java " + options) +
               " Paths 15 $PWD/paths.so " + mode + " >log");
    const PathTally tally =
        CompareWithPaths(ReadFile(directory / "p.json"), ReadFile(directory / "log"));
    std::cout << "JDK " << GetParam() << " '" << options << "' " << mode << ": " << tally << '\n';
    EXPECT_GT(tally.samples(), 3000);
    EXPECT_LT(tally.ShareOf(tally.wrong), 0.001) << Examples(tally);
    return tally;
  }

  void ExpectExact(const std::string& set_up, const std::string& command) const {
    const CommandResult result = RunWithJdk(set_up + "vmp verify " + command + " >/dev/null");
    const double share = ShareAfter("exact at", result.err, 200'000);
    std::cout << "JDK " << GetParam() << ' ' << command << ": " << 100 * share << "% exact\n";
    EXPECT_GE(share, 0.995) << result.err;
  }
};

INSTANTIATE_TEST_SUITE_P(, HotSpot, testing::Values(17, 25), testing::PrintToStringParamName());

TEST_P(HotSpot, StacksAreThoseThatTheProgramRecords) {
  for (const char* options : {"", "-Xint", "-XX:TieredStopAtLevel=3", kMixed}) {
    const PathTally tally = RecordPaths(options);
    EXPECT_GE(tally.ShareOf(tally.right), 0.995) << options << '\n' << Examples(tally);
  }
}

// The VM compiles and deoptimizes all the time here. It announces code only after that has begun to
// run, so more samples are marked.
TEST_P(HotSpot, ReplacedCodeNeverHasAnOldName) {
  const PathTally tally = RecordPaths("", "reload");
  EXPECT_GE(tally.ShareOf(tally.right), 0.95) << Examples(tally);
}

TEST_P(HotSpot, AVirtualThreadsMissingFramesAreMarked) {
  if (GetParam() == 17) GTEST_SKIP() << "It has no virtual threads.";
  RecordPaths("-Djdk.virtualThreadScheduler.parallelism=1", "virtual");
}

TEST_P(HotSpot, EveryKindOfFrameIsNamed) {
  RunWithJdk(std::string(kBuildJavaPaths) +
             "vmp record -o p.folded -- $jdk/bin/java Paths 6 $PWD/paths.so reload >log");
  for (const char* frames : {"Paths$Walker.work [interpreted]", "Paths$Walker.work [baseline]",
                             "Paths$Walker.work [optimized]", "Paths$Walker.second [inlined]",
                             "Paths.throughC [interpreted];Java_Paths_throughC;",
                             "Paths.throughC [jit];Java_Paths_throughC;", ";call_stub [stub];",
                             ";JavaCalls::call_helper"})
    EXPECT_GT(Count(frames), 0) << frames;
}

TEST_P(HotSpot, AFrameThatAwaitsDeoptimizationKeepsItsInlinedMethods) {
  RunWithJdk(R"($jdk/bin/javac -d . $tree/tests/conformance/Deoptimized.java
    vmp record -o p.folded -- $jdk/bin/java -Xbatch -XX:CompileCommand=dontinline,Deoptimized::spin Deoptimized)");
  const int64_t right = Count(
      "Deoptimized.main [interpreted];deoptimized frame [stub];Deoptimized.outer "
      "[interpreted];Deoptimized.middle [inlined];");
  EXPECT_GT(right, 100);
  EXPECT_GT(right, Count("Deoptimized.spin") * 95 / 100);
}

TEST_P(HotSpot, JavacsStacksAreComplete) {
  const CommandResult result =
      RunWithJdk(std::string(kUnpackSources) + "vmp record -o p.folded -- $javac");
  std::cout << result.err;
  EXPECT_GE(ShareAfter("Complete stacks:", result.err, 3000), 0.995);
  EXPECT_GT(Count("com.sun.tools.javac.main.JavaCompiler.compile ["), Count("") / 10);
  EXPECT_THAT(result.err, testing::Not(HasSubstr("may have no names")));
}

TEST_P(HotSpot, TheVerifierFindsItExact) {
  for (const char* options : {"-Xmixed", "-Xint", kMixed})
    ExpectExact(kBuildJavaPaths,
                std::string("--gap 3 -- $jdk/bin/java ") + options + " Paths 15 $PWD/paths.so");
  ExpectExact(kUnpackSources, "--gap 30 -- $javac");
}

}  // namespace
}  // namespace vmp::test
