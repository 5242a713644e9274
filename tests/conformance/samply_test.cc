#include "tests/publish/small_jit_fixture.h"

namespace vmp::test {
namespace {

using Samply = SmallJit;

// It saves addresses in the profile, and their names in a file beside that.
TEST_F(Samply, NamesTheHottestCodeFromAJitdump) {
  const std::string leaves = Output(R"(build gcc spinner.c
    samply record --save-only --unstable-presymbolicate -o p.json ./app
    cat >leaves.js <<'END'
      const profile = require('./p.json');
      const symbols = require('./p.syms.json');
      for (const thread of profile.threads) {
        for (const stack of thread.samples.stack) {
          const frame = thread.stackTable.frame[stack];
          const resource = thread.funcTable.resource[thread.frameTable.func[frame]];
          const library = profile.libs[thread.resourceTable.lib[resource]];
          const table = symbols.data.find((entry) => entry.debug_name === library?.debugName);
          const address = thread.frameTable.address[frame];
          const symbol = table?.symbol_table.find((s) => s.rva <= address && address < s.rva + s.size);
          console.log(symbols.string_table[symbol?.symbol], 1);
        }
      }
END
    node leaves.js | tee p.folded | sort | uniq -c)");
  EXPECT_GT(Count("inner [optimized]"), 0.9 * static_cast<double>(Count(""))) << leaves;
  EXPECT_GT(Count(""), 300);
}

}  // namespace
}  // namespace vmp::test
