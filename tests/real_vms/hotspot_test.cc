// A quick check with the system's JDK. `./dev conformance hotspot` has the strict ones.
#include <gmock/gmock.h>

#include "tests/real_vms/java_paths.h"
#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

class HotSpot : public InstalledTree {
 protected:
  CommandResult RunWithJdk(const std::string& commands) const {
    const CommandResult result = Run("set -e; jdk=/usr/lib/jvm/default-java\n" + commands);
    EXPECT_EQ(result.status, 0) << result.err;
    return result;
  }
};

// On a busy machine the VM announces new code late, which leaves more samples marked.
TEST_F(HotSpot, StacksAreThoseThatTheProgramRecords) {
  const CommandResult result = RunWithJdk(std::string(kBuildJavaPaths) + R"(
    vmp record -o p.json -- $jdk/bin/java Paths 3 $PWD/paths.so >log
    vmp verify --gap 6 -- $jdk/bin/java -Xint Paths 0.5 $PWD/paths.so >/dev/null)");
  const PathTally tally =
      CompareWithPaths(ReadFile(directory / "p.json"), ReadFile(directory / "log"));
  std::cout << tally << '\n';
  ASSERT_GT(tally.samples(), 100);
  EXPECT_GT(tally.ShareOf(tally.right), 0.8) << Examples(tally);
  EXPECT_LT(tally.ShareOf(tally.wrong), 0.02) << Examples(tally);
  EXPECT_GE(ShareAfter("exact at", result.err, 20'000), 0.995) << result.err;
}

// The VM pops a return address, and jumps to the caller's handler instead.
TEST_F(HotSpot, TheVerifierDoesNotTakeAnExceptionForAWrongWalk) {
  RunWithJdk("$jdk/bin/javac -J-XX:TieredStopAtLevel=1 -d . $tree/tests/real_vms/Throws.java");
  for (const std::string command : {"-Xint Throws 300000", "Throws 1000000"}) {
    const std::string report = RunWithJdk("vmp verify --gap 6 -- $jdk/bin/java " + command).err;
    EXPECT_GE(ShareAfter("exact at", report, 20'000), 0.99) << report;
  }
}

TEST_F(HotSpot, AToolPrintsWhatItAlwaysDoes) {
  const CommandResult result = RunWithJdk(R"(
    $jdk/bin/javac -version >plain 2>&1
    vmp record -o p.folded -- sh -c "$jdk/bin/javac -version >recorded 2>&1"
    cmp plain recorded; cat p*.folded >all)");
  EXPECT_GT(Count("com.sun.tools.javac.Main.main [interpreted]", "all"), 0) << result.err;
  EXPECT_GT(Count(";[vm_profiler]", "all"), 0);
  EXPECT_EQ(Run(R"(grep -E 'hotspot_adapter.*;\[vm_profiler\]' all)").out, "");
}

TEST_F(HotSpot, AVmThatWouldRefuseTheAdapterListsItsCodeInstead) {
  const CommandResult result = RunWithJdk(
      "vmp record -o p.folded -- $jdk/bin/java -XX:ArchiveClassesAtExit=a.jsa --version");
  EXPECT_THAT(result.err, HasSubstr("the JVM may refuse it with -XX:ArchiveClassesAtExit"));
  EXPECT_THAT(result.err, HasSubstr("HotSpot was made to list its code"));
}

TEST_F(HotSpot, AVmThatDoesNotFitIsToldOfAndGoesOn) {
  RunWithJdk(
      "gcc -rdynamic -I$jdk/include -I$jdk/include/linux -o jvm $tree/tests/real_vms/fake_jvm.c");
  const std::string load = "./jvm '" + Prefix() + "/lib/vm_profiler/hotspot.so' ";
  EXPECT_THAT(RunWithJdk(load).err, HasSubstr("this JVM is not HotSpot"));
  EXPECT_THAT(RunWithJdk(load + "11").err, HasSubstr("this is HotSpot 11, and the adapter knows"));
  EXPECT_THAT(RunWithJdk(load + "26").err, HasSubstr("this is HotSpot 26, and the adapter knows"));
  EXPECT_THAT(RunWithJdk(load + "21").err, HasSubstr("does not describe Method::_constMethod"));
}

}  // namespace
}  // namespace vmp::test
