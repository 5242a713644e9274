// StartGdbJit, under the real GDB and the real LLDB.
#include <map>
#include <regex>
#include <sstream>

#include "tests/publish/small_jit_fixture.h"

namespace vmp::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;
using testing::StartsWith;

constexpr const char* kGdb =
    "gdb -q -nx -batch -iex 'set breakpoint pending on' -iex 'set width 0' ";
constexpr const char* kLldb =
    "lldb-19 -x -b -O 'settings set target.preload-symbols false' "
    "-O 'settings set symbols.enable-external-lookup false' "
    "-O 'settings set frame-format \"#${frame.index} ${function.name-without-args} ()"
    "{ at ${line.file.basename}:${line.number}}\\n\"' ";

// Returns each backtrace in a debugger's output as "leaf:line;caller:line;", up to main. Only the
// scripts' lines are kept.
std::vector<std::string> Backtraces(const std::string& output) {
  static const std::regex frame(
      R"([ *]*#(\d+) +(?:0x\w+ in )?(?:\w+ \[inlined\] )?(.+?) \(.*?(?: at \w+\.(?:js|vm)(:\d+))?)");
  std::vector<std::string> all;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    std::smatch parts;
    if (!std::regex_match(line, parts, frame)) continue;
    if (parts[1] == "0" && (all.empty() || all.back().find(';') + 1 < all.back().size())) {
      all.emplace_back();
    } else if (parts[1] == "0") {
      all.back().clear();  // The last frame only said where the program had stopped.
    }
    if (!all.empty() && !all.back().ends_with(";main;"))
      all.back() += parts[2].str() + parts[3].str() + ';';
  }
  return all;
}

std::string Repeat(const std::string& text, int times) {
  return times == 0 ? "" : text + Repeat(text, times - 1);
}

constexpr const char* kWhole = "Reached;notify:31;inner:13;adaptor;outer:3;main;";
constexpr const char* kOfLlvm = "Reached;made_by_llvm;";

class Debuggers : public SmallJit {
 protected:
  std::vector<std::string> UnderGdb(int stops) const {
    return Backtraces(Output(std::string(kGdb) + "-ex 'break Reached' -ex run " +
                             Repeat("-ex bt -ex continue ", stops) + "./app"));
  }
  std::vector<std::string> UnderLldb(int stops) const {
    return Backtraces(Output(std::string(kLldb) + "-o 'b Reached' -o run " +
                             Repeat("-o bt -o continue ", stops - 1) + "-o bt ./app"));
  }

  static auto IsAddedMovedRemovedAndStopped() {
    return ElementsAre(
        kWhole, kWhole,
        AllOf(StartsWith("Reached;notify:31;inner:13;adaptor;"), Not(HasSubstr("outer"))),
        Not(HasSubstr("inner")));
  }
};

TEST_F(Debuggers, BothShowNamesLinesAndCallersAndFollowEachChange) {
  for (const std::string build : {"build", "build_static"}) {
    Output(build + " gcc debuggee.c");
    EXPECT_THAT(UnderGdb(4), IsAddedMovedRemovedAndStopped()) << build;
    EXPECT_THAT(UnderLldb(4), IsAddedMovedRemovedAndStopped()) << build;
  }
}

TEST_F(Debuggers, BothReadACoreFile) {
  Output(std::string("build gcc debuggee.c; ") + kGdb +
         "-ex 'break Reached' -ex run -ex continue -ex 'gcore core' ./app");
  EXPECT_THAT(Backtraces(Output(std::string(kGdb) + "-ex bt ./app core")), ElementsAre(kWhole));
  EXPECT_THAT(Backtraces(Output(std::string(kLldb) + "-c core -o bt ./app")), ElementsAre(kWhole));
}

TEST_F(Debuggers, BothStopAtAScriptsLine) {
  Output("build gcc debuggee.c");
  EXPECT_THAT(Backtraces(Output(std::string(kGdb) + "-ex 'break app.js:11' -ex run -ex bt ./app")),
              ElementsAre("inner:11;adaptor;outer:3;main;"));
  EXPECT_THAT(Backtraces(Output(std::string(kLldb) + "-o 'b app.js:11' -o run -o bt ./app")),
              ElementsAre("inner:11;adaptor;outer:3;main;"));
}

TEST_F(Debuggers, BothStillSeeAHostsOwnJit) {
  const std::string host =
      " gcc debuggee.c $programs/llvm_host.c $(llvm-config --cflags --ldflags) ";
  const std::string llvm = "$(llvm-config --libs)";
  const std::array builds = {"build" + host + llvm,
                             "build" + host + "-L\"$prefix/lib\" -lvm_profiler " + llvm,
                             "build_static" + host + llvm};
  for (const std::string& build : builds) {
    Output(build);
    const auto expected = ElementsAre(StartsWith(kOfLlvm), kWhole, StartsWith(kOfLlvm), kWhole);
    EXPECT_THAT(UnderGdb(4), expected) << build;
    EXPECT_THAT(UnderLldb(4), expected) << build;
  }
}

TEST_F(Debuggers, AMissingPartOfTheInstallationIsNamed) {
  const CommandResult result = Try(R"(build gcc debuggee.c
    mkdir alone; cp "$prefix/lib/libvm_profiler.so.0" alone; LD_LIBRARY_PATH=alone ./app)");
  EXPECT_THAT(result.err, HasSubstr("alone/vm_profiler/gdb_hooks.so"));
}

class GdbSteps : public SmallJit {
 protected:
  // Counts the backtraces at 600 instructions in a row. The functions have 1 and 12 arguments, and
  // call each other in tail position: directly, and through the adaptor.
  std::map<std::string, int> Step(const std::string& flags) const {
    const std::string output = Output(R"(cat >s.vm <<END
      let again = narrow;
      fn narrow(n) { if n <= 0 { return 0; } return wide(n - 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, n); }
      fn wide(n, a, b, c, d, e, f, g, h, i, j, k) {
        if n % 3 == 0 { return again(n - 1, b, c); }
        return narrow(n - 1);
      }
      fn outer(n) { return narrow(n) + 1; }
      outer(12);
      outer(100);
END
      cat >steps <<'END'
        break outer
        run
        continue
        break wide
        continue
        delete
        set $step = 0
        while $step++ < 600
          stepi
          bt
        end
END
      )" + std::string(kGdb) + "-x steps --args jit_test_vm --gdb-jit --tier jit s.vm " +
                                      flags);
    std::map<std::string, int> counts;
    for (const std::string& backtrace : Backtraces(output))
      ++counts[std::regex_replace(backtrace, std::regex("(narrow|wide):\\d+"), "$1")];
    return counts;
  }

  static std::string CallersIn(const std::string& backtrace) {
    return backtrace.substr(std::min(backtrace.size(), backtrace.find("outer:7;")));
  }
};

TEST_F(GdbSteps, TheBacktraceIsRightAtEachInstructionOfATailCall) {
  const std::map<std::string, int> counts = Step("");
  ASSERT_FALSE(counts.empty());
  const std::string callers = CallersIn(counts.begin()->first);
  EXPECT_THAT(callers, MatchesRegex("outer:7;[^;]*:9;entry[a-z ]*;jit_test_vm::.*;main;"));
  int steps = 0;
  std::vector<std::string> callees;
  for (const auto& [backtrace, count] : counts) {
    EXPECT_EQ(CallersIn(backtrace), callers);
    callees.push_back(backtrace.substr(0, backtrace.size() - CallersIn(backtrace).size()));
    steps += count;
  }
  EXPECT_EQ(steps, 600);
  EXPECT_THAT(callees, testing::UnorderedElementsAre("narrow;", "wide;", "arguments adaptor;",
                                                     "narrow;arguments adaptor;"));
}

}  // namespace
}  // namespace vmp::test
