#include "tests/publish/small_jit_fixture.h"

namespace vmp::test {
namespace {

using Samply = SmallJit;

// `samply record` refuses to run at the usual perf_event_paranoid, even for root, so perf records
// for it.
TEST_F(Samply, NamesTheHottestCodeFromAJitdump) {
  const std::string leaves = Output(R"(build gcc spinner.c
    perf record -q -k mono -e cpu-clock:u -F 1000 -g -o perf.data ./app
    samply import --save-only -o p.json perf.data
    node >p.folded <<'END'
      for (const thread of require('./p.json').threads) {
        for (const stack of thread.samples.stack) {
          const func = thread.frameTable.func[thread.stackTable.frame[stack]];
          console.log(thread.stringArray[thread.funcTable.name[func]], 1);
        }
      }
END
    sort p.folded | uniq -c)");
  EXPECT_GT(Count("inner [optimized]"), 0.9 * static_cast<double>(Count(""))) << leaves;
  EXPECT_GT(Count(""), 300);
}

}  // namespace
}  // namespace vmp::test
