// Stock runtimes, which know nothing of the profiler, under `vmp record` with no flag for them.
#include <gmock/gmock.h>
#include <regex.h>

#include <sstream>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// In the commands, $p is the folder of programs, and $mode and $seconds are their arguments.
struct Row {
  const char* name;
  const char* build;
  const char* run;
  // Whether the profile has the names of the script's functions, each in a frame of its own.
  bool has_chain;
  double least_whole;
  const char* run_for_perf;  // With every switch that helps perf. Null if it has none.
  bool can_be_stepped = true;
};

void PrintTo(const Row& row, std::ostream* out) { *out << row.name; }

constexpr const char* kJavaScript =
    R"((echo "const MODE = '$mode', SECONDS = $seconds;"; cat $p/zoo.js) >zoo.js)";

constexpr auto kCommon = std::to_array<Row>({
    {"JavaScriptCore", kJavaScript, "jsc zoo.js", true, 0.99,
     "JSC_useJITDump=true JSC_jitDumpDirectory=. jsc zoo.js"},
    {"Php", "true", "php $php_jit $p/zoo.php $mode $seconds", false, 0.95,
     "php $php_jit -d opcache.jit_debug=16 $p/zoo.php $mode $seconds"},
    {"Fibers", "gcc -O1 -fno-inline -o fibers $p/fibers.c", "./fibers $mode $seconds", true, 0.99,
     nullptr, false},
});

constexpr auto kOthers = std::to_array<Row>({
    {"DotNet",
     R"(sdk=$(dirname $(realpath $(command -v conda-dotnet))); lib=$(echo $sdk/shared/Microsoft.NETCore.App/*)
        conda-dotnet $sdk/sdk/*/Roslyn/bincore/csc.dll -nologo -optimize -out:Zoo.dll \
          -r:$lib/System.Private.CoreLib.dll -r:$lib/System.Runtime.dll $p/Zoo.cs
        echo '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"},
          "configProperties": {"System.Globalization.Invariant": true}}}' >Zoo.runtimeconfig.json)",
     "conda-dotnet Zoo.dll $mode $seconds", true, 0.99,
     "DOTNET_PerfMapEnabled=3 DOTNET_EnableWriteXorExecute=0 conda-dotnet Zoo.dll $mode $seconds"},
    {"Dart", "HOME=$PWD conda-dart --snapshot=zoo.dill $p/zoo.dart",
     "conda-dart zoo.dill $mode $seconds", true, 0.99,
     "conda-dart --generate-perf-events-symbols zoo.dill $mode $seconds"},
    {"Deno", kJavaScript, "conda-deno run zoo.js", true, 0.99,
     "conda-deno run --v8-flags=--perf-basic-prof,--interpreted-frames-native-stack zoo.js"},
    {"Julia", "true", "conda-julia -t2 $p/zoo.jl $mode $seconds", true, 0.99,
     "ENABLE_JITPROFILING=1 JITDUMPDIR=. conda-julia -t2 $p/zoo.jl $mode $seconds", false},
    // Its scheduler takes a few percent of the time, on a stack that has no script frames.
    {"Erlang", "erlc $p/zoo.erl", "erl -noshell -run zoo main $mode $seconds", true, 0.93,
     "erl +JPperf true -noshell -run zoo main $mode $seconds"},
    {"SpiderMonkey", kJavaScript, "js102 zoo.js", false, 0.99, nullptr},
    // A file of flags keeps the adapter out, which has tests of its own.
    {"HotSpot", "javac -d . $p/Zoo.java", "java -XX:Flags=/dev/null Zoo $mode $seconds", false,
     0.99,
     "java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Zoo "
     "$mode $seconds"},
    {"Pcre2", "gcc -O2 -o regex $p/regex.c -lpcre2-8", "./regex $mode $seconds", false, 0.99,
     nullptr},
    {"Llvmpipe", "gcc -O2 -o shader $p/shader.c -lOSMesa", "./shader $mode $seconds", false, 0.99,
     nullptr},
    {"Yjit", "true", "conda-ruby --yjit $p/zoo.rb $mode $seconds", false, 0.95,
     "conda-ruby --yjit --yjit-perf $p/zoo.rb $mode $seconds"},
    {"Go", "HOME=$PWD go build -o zoo $p/zoo.go", "./zoo $mode $seconds", true, 0.99, nullptr,
     false},
});

class Programs : public InstalledTree {
 protected:
  CommandResult RunWith(const std::string& mode, int seconds, const std::string& commands) const {
    const CommandResult result =
        Run("set -e; export HOME=$PWD; p=$tree/tests/runtimes/programs; mode=" + mode +
            "; seconds=" + std::to_string(seconds) +
            "; php_jit='-d opcache.enable_cli=1 -d opcache.jit_buffer_size=64M -d "
            "opcache.jit=tracing -d opcache.file_update_protection=0'\n" +
            commands);
    EXPECT_EQ(result.status, 0) << commands << '\n' << result.err;
    return result;
  }

  // The share of the samples in p.folded whose stack matches the one pattern and not the other.
  double ShareOf(const char* wanted, const char* unwanted) const {
    std::array<regex_t, 2> patterns{};
    EXPECT_EQ(regcomp(patterns.data(), wanted, REG_EXTENDED | REG_NOSUB), 0);
    EXPECT_EQ(regcomp(&patterns[1], unwanted, REG_EXTENDED | REG_NOSUB), 0);
    double matching = 0;
    std::istringstream folded(ReadFile(directory / "p.folded"));
    for (std::string line; std::getline(folded, line);) {
      if (line.find("[unsampled]") != std::string::npos) continue;
      const auto matches = [&](const regex_t& it) {
        return regexec(&it, line.c_str(), 0, nullptr, 0) == 0;
      };
      if (matches(patterns[0]) && !matches(patterns[1]))
        matching += std::stod(line.substr(line.rfind(' ')));
    }
    for (regex_t& pattern : patterns) regfree(&pattern);
    const int64_t all = Count("") - Count("[unsampled]");
    return matching / static_cast<double>(std::max<int64_t>(all, 1));
  }
};

class Runtimes : public Programs, public testing::WithParamInterface<Row> {};

std::string NameOf(const testing::TestParamInfo<Row>& info) { return info.param.name; }
INSTANTIATE_TEST_SUITE_P(Common, Runtimes, testing::ValuesIn(kCommon), NameOf);
INSTANTIATE_TEST_SUITE_P(Others, Runtimes, testing::ValuesIn(kOthers), NameOf);

constexpr const char* kMarked = R"(\[(unknown|guessed|gap|bad |too deep|stack copy))";
// The loop, the recursion and the Fibonacci function in order, with none of them out of place.
constexpr const char* kChain =
    "outer[^;]*;(.*;)?[^;]*descend[^;]*;(.*;)?[^;]*fib[^;]*(;.kernel.)? [0-9]+$";
constexpr const char* kMarkedOrOutOfOrder =
    R"(\[(unknown|guessed|gap|bad |too deep|stack copy)|fib[^e].*(descend|outer)|descend.*outer)";

// The first seconds go to starting up and compiling.
constexpr const char* kRecord = "vmp record --delay 3 --duration 2.5 --merge -o p.folded -- ";

TEST_P(Runtimes, AHotLoopsStacksAreWhole) {
  const Row& row = GetParam();
  RunWith("loop", 6, std::string(row.build) + '\n' + kRecord + row.run);
  ASSERT_GT(Count(""), 300);
  const double share = row.has_chain ? ShareOf(kChain, kMarkedOrOutOfOrder) : ShareOf("", kMarked);
  std::cout << row.name << " loop: " << 100 * share << "%\n";
  EXPECT_GE(share, row.least_whole) << ReadFile(directory / "p.folded").substr(0, 5000);
}

TEST_P(Runtimes, SoAreMostWithCallbacksExceptionsAndThreads) {
  const Row& row = GetParam();
  RunWith("mixed", 6, std::string(row.build) + '\n' + kRecord + row.run);
  ASSERT_GT(Count(""), 300);
  const double share = ShareOf("", kMarked);
  std::cout << row.name << " mixed: " << 100 * share << "%\n";
  EXPECT_GE(share, std::min(row.least_whole, 0.95));
  // No stack in `fib` may lack the functions that lead to it.
  if (row.has_chain) {
    EXPECT_LT(ShareOf("fib[^e]", R"(outer|\[(unknown|guessed|gap|stack copy))"), 0.001);
  }
}

TEST_P(Runtimes, TheVerifierFindsFewInstructionsWrong) {
  const Row& row = GetParam();
  const CommandResult result =
      RunWith("loop", 4,
              std::string(row.build) + "\nvmp verify --gap 2 --delay 1 -- " + row.run + " || true");
  const size_t at = result.err.find("\nall ");
  std::cout << row.name << " verify: "
            << (at != std::string::npos ? result.err.substr(at + 1, 84) : "cannot be stepped")
            << '\n';
  if (!row.can_be_stepped) {
    EXPECT_THAT(result.err, Not(HasSubstr(" 100.00%")));
    return;
  }
  ASSERT_NE(at, std::string::npos) << result.err;
  std::istringstream columns(result.err.substr(at + 4));
  int64_t steps = 0;
  int64_t wrong = 0;
  std::string skipped;
  columns >> steps >> skipped >> skipped >> skipped >> skipped >> wrong;
  EXPECT_LT(wrong * 200, steps) << result.err;
}

// perf gets the better of its two ways to walk. It does not say when a stack is broken, so with no
// chain to look for, one counts as whole if it reaches the code that starts a program or a thread.
TEST_P(Runtimes, PerfDoesNoBetter) {
  const Row& row = GetParam();
  const char* wanted = row.has_chain ? kChain : "^[^;]*(_start|main|clone|start_thread)[^;]*;";
  double best = 0;
  for (const char* call_graph : {"fp", "dwarf,16384"}) {
    RunWith("loop", 5,
            std::string(row.build) +
                "\nperf record -q -k 1 -e cpu-clock:u -F 200 -D 3000 --call-graph " + call_graph +
                " -o raw.data sh -c 'echo $$ >id; exec env \"$@\"' - " +
                (row.run_for_perf != nullptr ? row.run_for_perf : row.run) + R"(
        perf inject -j -i raw.data -o p.data || cp raw.data p.data
        perf script -i p.data --no-inline --max-stack 200 -F ip,sym | awk '
          NF > 0 { $1 = ""; stack = $0 (stack == "" ? "" : ";" stack); next }
          stack != "" { print stack, 1; stack = "" }' >p.folded
        rm -f /tmp/perf-$(cat id).map /tmp/perfinfo-$(cat id).map /tmp/jit-$(cat id).dump /tmp/jitted-$(cat id)-*)");
    ASSERT_GT(Count(""), 100);
    best = std::max(best, ShareOf(wanted, "^$"));
  }
  std::cout << row.name << " perf: " << 100 * best << "%\n";
  RunWith("loop", 6, std::string(row.build) + '\n' + kRecord + row.run);
  EXPECT_GE((row.has_chain ? ShareOf(kChain, kMarkedOrOutOfOrder) : ShareOf("", kMarked)) + 0.01,
            best);
}

using Switches = Programs;

TEST_F(Switches, AWrappersRuntimeIsSwitchedOnAndItsFilesAreRemoved) {
  const CommandResult result = RunWith("loop", 1, R"(
    vmp record -o p.folded -- sh -c 'echo $$ >id; exec env php "$@"' - $php_jit $p/zoo.php $mode $seconds
    test ! -e /tmp/perf-$(cat id).map)");
  EXPECT_THAT(result.err, HasSubstr("PHP was made to list its code, with -d opcache.jit_debug=16"));
  EXPECT_GT(Count(";fib [jit]"), Count("") / 2);
}

TEST_F(Switches, ADirectoryIsMadeForDumpsAndRemoved) {
  const CommandResult result = RunWith("loop", 1, R"(
    echo 'print("hello")' >a.js
    vmp record -o p.folded -- sh -c 'jsc a.js & wait; ls /tmp/vmp-listings-*/jit-$!.dump >made'
    test -s made; test ! -e $(dirname $(cat made)))");
  EXPECT_THAT(result.err, HasSubstr("JavaScriptCore was made to list its code"));
}

TEST_F(Switches, TheUsersOwnSettingAndFileAreKept) {
  const CommandResult result = RunWith("loop", 1, R"(
    vmp record -o p.folded -- sh -c 'echo $$ >id; exec php "$@"' - $php_jit -d opcache.jit_debug=16 $p/zoo.php $mode $seconds
    rm /tmp/perf-$(cat id).map)");
  EXPECT_THAT(result.err, Not(HasSubstr("was made to list")));
  EXPECT_GT(Count(";fib [jit]"), Count("") / 2);
}

TEST_F(Switches, AFlagLeavesTheRuntimeAloneAndTheSummarySaysWhatToTry) {
  const CommandResult result = RunWith("loop", 1, R"(
    vmp record --no-jit-switches -o p.folded -- php $php_jit $p/zoo.php $mode $seconds
    vmp record --no-jit-switches -o q.folded -- php -r 'echo getenv("INTEL_JIT_PROFILER64"), "|", ini_get("opcache.jit_debug");')");
  EXPECT_EQ(result.out, "|0");
  EXPECT_THAT(result.err,
              HasSubstr("to name the code of PHP, start it with -d opcache.jit_debug=16"));
  EXPECT_EQ(Count("fib"), 0);
}

TEST_F(Switches, AProgramThatOnlySharesARuntimesNameGetsNoArguments) {
  EXPECT_EQ(RunWith("loop", 1, "cp /bin/echo java; vmp record -o p.folded -- ./java a").out, "a\n");
}

TEST_F(Switches, AllocationsOnAFiberHaveItsCallers) {
  RunWith("loop", 1, R"(gcc -O1 -fno-inline -o fibers $p/fibers.c
    vmp record --alloc 1000 --metric alloc-bytes -o p.folded -- ./fibers $mode $seconds)");
  EXPECT_GT(ShareOf(R"(^\[fiber\];[^;]*;outer(;descend){6})", kMarked), 0.9);
}

TEST_F(Programs, OneDnnNamesItsKernelsThroughTheJitProfilingApi) {
  RunWith("loop", 1, R"(gcc -O2 -o matmul $p/matmul.c -ldnnl
    OMP_NUM_THREADS=1 vmp record -o p.folded -- ./matmul $mode $seconds)");
  EXPECT_GT(ShareOf("jit_[^;]*gemm[^;]* .jit.", "^$"), 0.5);
}

}  // namespace
}  // namespace vmp::test
