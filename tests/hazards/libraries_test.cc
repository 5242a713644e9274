// However a program is linked, and however it loads its libraries or ours.
#include <gmock/gmock.h>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

class Libraries : public InstalledTree {
 protected:
  // $host is plugin_host.c with its flags, and ./plugin.so the plugin.
  CommandResult WithHost(const std::string& commands) const {
    const CommandResult result = Run(R"(set -e
      host="-O2 -fomit-frame-pointer -B/usr/lib/llvm-19/bin $tree/tests/hazards/plugin_host.c"
      record="timeout 60 vmp record -o p.folded --"
      install $tree/tests/support/plugin_gcc_bfd.so plugin.so
      )" + commands);
    EXPECT_EQ(result.status, 0) << commands << '\n' << result.err;
    return result;
  }

  void ExpectPluginWasWalked() const {
    EXPECT_GT(Count(";main;PluginMain;PluginWorkA"), 100) << ReadFile(directory / "p.folded");
  }
};

TEST_F(Libraries, TheHandlerNeverAllocatesWhenThreadLocalsArriveAfterUs) {
  const CommandResult result = WithHost("prefix='" + Prefix() + R"('
    gcc -O1 -fno-builtin -I"$prefix/include" $tree/tests/hazards/late_loader.c -o late_loader
    echo '__thread int word; int* Word(void) { return &word; }' | gcc -xc -shared -fPIC - -o tls
    for i in $(seq 40); do cp tls $i.tls; done
    timeout 60 ./late_loader "$prefix/lib/libvm_profiler.so" p.folded ./*.tls)");
  EXPECT_EQ(result.out, "0 1\n");
  EXPECT_GT(Count(";Allocate;"), 20);
}

TEST_F(Libraries, EveryLinkerAndKindOfProgramGivesTheSameStack) {
  for (const std::string linker : {"bfd", "lld"}) {
    for (const char* kind : {"-pie -o host", "-no-pie -fno-pie -o host",
                             "-shared -fPIC -o host.so; gcc ./host.so -o host"}) {
      SCOPED_TRACE(linker + ' ' + kind);
      WithHost("gcc $host -fuse-ld=" + linker + ' ' + kind + "; $record ./host open ./plugin.so");
      ExpectPluginWasWalked();
    }
  }
}

TEST_F(Libraries, ALibraryStillFindsASiblingThroughItsOwnRunpath) {
  WithHost(R"(mkdir -p lib/sub; mv plugin.so lib/sub
    gcc $host -shared -fPIC -Wl,--enable-new-dtags,-rpath,'$ORIGIN/sub' -o lib/host.so
    gcc lib/host.so -o host
    $record ./host open plugin.so)");
  ExpectPluginWasWalked();
}

// Root can still open the file, through the mapping. Anyone can read the dynamic symbols.
TEST_F(Libraries, OneWithNoFileIsWalkedAndNamed) {
  WithHost("gcc $host -o host; $record ./host unlink ./plugin.so");
  ExpectPluginWasWalked();
  WithHost("$record ./host memfd ./plugin.so");
  ExpectPluginWasWalked();
}

// A new shell, since the fixture's own has given up its right to dump core.
TEST_F(Libraries, ACrashDumpsTheProgramsCoreAndNoOther) {
  WithHost("gcc $host -o host");
  const auto crash = [this](const std::string& launcher) {
    const CommandResult result = RunCommand("cd " + directory.string() +
                                            "; rm -f core*; ulimit -c $(ulimit -Hc); " + launcher +
                                            " ./host crash ./plugin.so; echo $?; for core in "
                                            "core*; do grep -lsa plugin.so $core | wc -l; done");
    return result.out;
  };
  const std::string alone = crash("");
  EXPECT_THAT(alone, testing::StartsWith("134\n"));
  EXPECT_EQ(crash("'" + Prefix() + "/bin/vmp' record -o p.folded --"), alone);
}

}  // namespace
}  // namespace vmp::test
