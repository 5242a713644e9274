#include <gmock/gmock.h>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using LuaJit = InstalledTree;
using testing::HasSubstr;

TEST_F(LuaJit, TracesAndTheInterpreterAreExact) {
  const CommandResult result =
      Run("between_cpu_times.sh 500 3000 verify --gap 5 --steps 1000 -- luajit "
          "$tree/tests/real_vms/mixed.lua 4");
  std::cout << result.err;
  EXPECT_EQ(result.out, "done\n");
  EXPECT_GE(ShareAfter("exact at", result.err, 20'000), 0.995);
}

TEST_F(LuaJit, TracesAreNamedByFileAndLineAndLeadToTheStart) {
  const CommandResult result =
      Run("vmp record -o p.folded -- luajit $tree/tests/real_vms/mixed.lua 2");
  EXPECT_EQ(result.out, "done\n");
  EXPECT_GE(ShareAfter("Complete stacks:", result.err, 1000), 0.99);
  EXPECT_EQ(
      Run(R"(grep -E '^_start;.*;main;.*;lua_pcall;main chunk \[interpreted\];spill \[interpreted\];mixed.lua:5 \[optimized\]' p.folded)")
          .status,
      0);
  EXPECT_EQ(
      Run(R"(grep -E '^_start;.*;main;.*;lua_pcall;main chunk \[interpreted\];interpreted \[interpreted\];LuaJIT interpreter \[stub\] ' p.folded)")
          .status,
      0);
}

TEST_F(LuaJit, TheProgramsOwnInitStillRuns) {
  const CommandResult result = Run(R"(echo 'x = "file"' >init.lua
    LUA_INIT='x = "text"' vmp record -o p.folded -- luajit -e 'print(x)'
    LUA_INIT=@init.lua vmp record -o p.folded -- luajit -e 'print(x)')");
  EXPECT_EQ(result.out, "text\nfile\n") << result.err;
}

TEST_F(LuaJit, WithTheEnvironmentIgnoredItSaysSo) {
  const CommandResult result = Run("vmp record -o p.folded -- luajit -E -e 'print(2)'");
  EXPECT_EQ(result.out, "2\n");
  EXPECT_THAT(result.err, HasSubstr("luajit -E ignores the adapter"));
}

}  // namespace
}  // namespace vmp::test
