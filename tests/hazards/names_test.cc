// Native code keeps its names and its rules, in whatever form they come and whatever becomes of its
// file. What is lost is told of.
#include <gmock/gmock.h>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Names : public InstalledTree {
 protected:
  // $source is named_program.c with its usual flags. Returns what `vmp` said.
  std::string Record(const std::string& commands) const {
    const CommandResult result = Run(R"(set -e
      source="-O2 -fomit-frame-pointer $tree/tests/hazards/named_program.c"
      record="timeout 60 vmp record -o p.folded"
      )" + commands);
    EXPECT_EQ(result.status, 0) << commands << '\n' << result.err;
    return result.err;
  }

  void ExpectMostStacksToHave(const std::string& part) const {
    // While a hypervisor has taken the CPU away, time passes with no stack, and so with no names.
    const int64_t stackless = std::stol('0' + Run(R"(sed -n 's/^\[kernel\] //p' p.folded)").out);
    EXPECT_GT(Count(part), 8 * (Count("") - stackless) / 10) << part << '\n'
                                                             << ReadFile(directory / "p.folded");
  }
};

TEST_F(Names, RustsTwoSchemesAreDemangled) {
  const std::map<std::string, std::string> names = {
      {"_RNvXCs1234_4shopINtB2_4MillhENtB2_5Grind5grind", "<shop::Mill<u8> as shop::Grind>::grind"},
      {"_ZN4shop13Mill$LT$T$GT$5grind17h0123456789abcdefE", "shop::Mill<T>::grind"}};
  for (const auto& [symbol, name] : names) {
    Record("gcc $source '-DWork=" + symbol + "' -o app; $record -- ./app");
    ExpectMostStacksToHave(";main;Outer;" + name);
  }
}

TEST_F(Names, SplitDwarfGivesInlinedCallsOrElseIsMissed) {
  for (const std::string version : {"4", "5"}) {
    EXPECT_THAT(Record("gcc $source -gdwarf-" + version +
                       " -gsplit-dwarf -c -o app.o; gcc app.o -o app; $record -- ./app"),
                Not(HasSubstr("Warning")));
    ExpectMostStacksToHave(";Work;Inlined");
  }
  EXPECT_THAT(Record("rm app.dwo; $record -- ./app"),
              HasSubstr("Warning: the split debug data of"));
  ExpectMostStacksToHave(";Outer;Work");
}

TEST_F(Names, DebugFrameIsEnoughAlsoInASeparateCompressedFile) {
  for (const std::string version : {"1", "3", "4"}) {
    Record("gcc $source -g -fno-asynchronous-unwind-tables -Wa,--gdwarf-cie-version=" + version +
           " -o app; $record -- ./app");
    ExpectMostStacksToHave("__libc_start_main;");
    ExpectMostStacksToHave(";main;Outer;Work");
  }
  Record("objcopy --compress-debug-sections=zlib-gnu app old; $record -- ./old");
  ExpectMostStacksToHave(";main;Outer;Work");
  Record(R"(objcopy --only-keep-debug --compress-debug-sections app app.debug
    objcopy --strip-all --add-gnu-debuglink=app.debug app; $record -- ./app)");
  ExpectMostStacksToHave(";main;Outer;Work;Inlined");
}

TEST_F(Names, DebugDataThatCannotBeReadIsToldOf) {
  EXPECT_THAT(Record(R"(gcc $source -g -o app; echo junk >junk
    objcopy --update-section .debug_info=junk app; $record -- ./app)"),
              HasSubstr("app is damaged"));
  ExpectMostStacksToHave(";main;Outer;Work");
  EXPECT_THAT(Record(R"(gcc $source -g -o app; objcopy --only-keep-debug app app.debug
    objcopy --strip-all --add-gnu-debuglink=app.debug app
    gcc $source -g -DWork=OtherWork -o app.debug; $record -- ./app)"),
              HasSubstr("app.debug is not of the build that ran"));
  EXPECT_EQ(Count("OtherWork"), 0);
}

TEST_F(Names, ASymbolOfSizeZeroNamesItsFunction) {
  Record("gcc $source -S -o - | grep -v '\\.size' | gcc -xassembler - -o app; $record -- ./app");
  ExpectMostStacksToHave(";main;Outer;Work");
}

TEST_F(Names, ALibraryThatWasFoundByARelativePathSurvivesAChangeOfDirectory) {
  Record(R"(mkdir lib; gcc $source -shared -fPIC -o lib/libapp.so; gcc -Llib -lapp -o app
    LD_LIBRARY_PATH=lib $record -- ./app /)");
  ExpectMostStacksToHave(";main;Outer;Work");
}

TEST_F(Names, AProgramThatIsReplacedBeforeRecordingStartsKeepsItsOwn) {
  Record(R"(gcc $source -o app; gcc $source -O1 -DWork=NewWork -o next; mkfifo in out
    vmp record --paused -o p.folded -- ./app . wait <in >out &
    exec 3>in; read line <out
    vmp stop $!; mv next app; vmp start $!; echo >&3; wait $!)");
  ExpectMostStacksToHave(";main;Outer;Work");
}

TEST_F(Names, ADeepBoundLibrarysAllocationsAreSaidToBeMissing) {
  const std::string said = Record(R"(gcc $tree/tests/hazards/plugin_host.c -o host
    $record --alloc 1 -- ./host deep $tree/tests/support/plugin_gcc_bfd.so)");
  EXPECT_THAT(said, HasSubstr("plugin_gcc_bfd.so was loaded with RTLD_DEEPBIND"));
}

TEST_F(Names, AVmThatLoadsTheLibraryByItsPathSharesItsCodeMap) {
  Record("prefix='" + Prefix() + R"('
    gcc $source -DLOADS_PROFILER -I"$prefix/include" -o app
    PROFILER="$prefix/lib/libvm_profiler.so" $record -- ./app)");
  ExpectMostStacksToHave(";Outer;script [interpreted];Work");
}

}  // namespace
}  // namespace vmp::test
