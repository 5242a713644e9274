// CPython's tests notice nearly any change to signals, threads, descriptors or children.
#include <gmock/gmock.h>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

class CPython : public InstalledTree, public testing::WithParamInterface<const char*> {
 protected:
  // Returns a line for each of its tests, with the outcome.
  std::string Outcomes(const std::string& launcher) const {
    return Run(std::string(R"(mkdir -p lib; ln -sfn "$CPYTHON_TESTS" lib/test
      PYTHONPATH=$PWD/lib env --default-signal $tree/tests/cli/restricted )") +
               GetParam() + " -- " + launcher + R"( conda-python3.13 -m test -j8 --junit-xml r.xml \
        test_signal test_threadsignals test_thread test_threading test_fork1 test_wait4 test_subprocess >log 2>&1
      conda-python3.13 -c 'import xml.etree.ElementTree as xml
for case in xml.parse("r.xml").iter("testcase"):
    print(case.get("name"), *(part.tag for part in case if not part.tag.startswith("system")))' | sort
      rm r.xml)")
        .out;
  }
};

INSTANTIATE_TEST_SUITE_P(, CPython, testing::Values("", "unprivileged", "unprivileged no_perf"));

TEST_P(CPython, ItsTestsHaveTheSameOutcomes) {
  const std::string plain = Outcomes("");
  const auto count = std::ranges::count(plain, '\n');
  std::cout << count << " tests\n";
  ASSERT_GT(count, 500) << ReadFile(directory / "log");
  EXPECT_EQ(Outcomes("vmp record --merge -o p.folded --"), plain);
  EXPECT_GT(Count("_PyEval_EvalFrameDefault"), 1000);
}

}  // namespace
}  // namespace vmp::test
