// Frame chains under `vmp record`. tests/conformance/interpreters_test.cc holds them to tighter
// bounds, on more versions and for longer.
#include <gmock/gmock.h>

#include <fstream>

#include "tests/real_vms/true_paths.h"
#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

class Interpreters : public InstalledTree {
 protected:
  void ExpectTruePaths(const std::string& command) const {
    const CommandResult result = Run(command);
    const PathScore score = ScorePaths(directory / "p.folded", result.out);
    EXPECT_GT(score.right, 150) << command << '\n' << result.err;
    EXPECT_GE(score.ShareOf(score.right), 0.97) << command << '\n' << score;
  }

  // pprof's view of the stacks in p.pb.gz, with each script frame as ";name:line".
  std::string StacksWithLines() const {
    return Run(R"(HOME=$PWD go tool pprof -traces -lines p.pb.gz |
      sed -nE 's/^-+\+.*/|/p; s/^.{13}(.*) .*app\.(py|lua)(:[0-9]+).*/;\1\3/p' | tr -d '\n')")
        .out;
  }
};

TEST_F(Interpreters, PythonHasItsTrueStacksBySignalsAndByStops) {
  const std::string program = " $tree/tests/real_vms/paths.py 0.5";
  ExpectTruePaths("vmp record -o p.folded -- python3" + program);
  EXPECT_EQ(
      Run(R"(grep -E '^clone3;.*;through_c \[interpreted\];.*_PyEval_EvalFrameDefault;step \[' p.folded)")
          .status,
      0);
  ExpectTruePaths("vmp record --engine outside -o p.folded -- conda-python3.13" + program);
}

TEST_F(Interpreters, PythonCanBeAttachedToAndSleepsUnderItsFunction) {
  std::ofstream(directory / "app.py")
      << "import time\ndef nap():\n print(flush=True); time.sleep(60)\nnap()\n";
  Run(R"(mkfifo out; python3 app.py >out & read line <out
    vmp record --clock wall --duration 0.5 -o p.folded --pid $!; kill $!)");
  EXPECT_GT(Count(";<module> [interpreted];nap [interpreted];"), 400);
}

TEST_F(Interpreters, PythonHasLinesInAForkedChildToo) {
  std::ofstream(directory / "app.py") << "import os, time\ndef spin():\n  pass\n"
                                      << std::string(300, '\n')
                                      << "  while time.process_time() < 0.3: pass\nif os.fork() == "
                                         "0:\n  spin()\nelse:\n  os.wait()\n";
  for (const std::string python : {"python3", "conda-python3.13"}) {
    Run("vmp record --merge -o p.pb.gz -- " + python + " app.py");
    EXPECT_THAT(StacksWithLines(), HasSubstr("|;spin:304;<module>:306|")) << python;
  }
}

TEST_F(Interpreters, PythonFunctionsThatShareAnAddressKeepTheirOwnNames) {
  std::ofstream(directory / "app.py") << R"(
import time
def even(code): exec(code, {})
def odd(code): exec(code, {})
while time.process_time() < 0.6:
  for run, name in ((even, 'aa'), (odd, 'bb')):
    run(compile(f'def {name}():\n for _ in range(5000): pass\n{name}()\ndel {name}', 'made', 'exec')))";
  Run("vmp record -o p.folded -- python3 app.py");
  EXPECT_GT(Count(";aa ["), 50);
  EXPECT_GT(Count(";bb ["), 50);
  EXPECT_EQ(Run(R"(grep -E ';even \[.*;bb \[|;odd \[.*;aa \[' p.folded)").out, "");
}

TEST_F(Interpreters, APythonThatDoesNotFitIsToldOf) {
  std::ofstream(directory / "old.c")
      << "const unsigned long Py_Version = 0x030f00f0;\n"
         "const char* Py_GetVersion(void) { return 0; }\nint main(void) { return 0; }\n";
  EXPECT_THAT(
      Run("gcc -rdynamic old.c && vmp record -o p.folded -- ./a.out").err,
      HasSubstr("Python functions do not show, since this is not one of CPython 3.11 to 3.14"));
}

TEST_F(Interpreters, LuaHasItsTrueStacksBySignalsAndByStops) {
  const std::string program = " $tree/tests/real_vms/paths.lua 0.5";
  ExpectTruePaths("vmp record -o p.folded -- luajit -joff" + program);
  ExpectTruePaths("vmp record --clock wall -o p.folded -- luajit" + program);
}

TEST_F(Interpreters, LuaFunctionsHaveTheNamesAndLinesOfATraceback) {
  std::ofstream(directory / "app.lua") << R"(local function spin()
  print(debug.traceback()) while os.clock() < 0.4 do end
end
local t = {}
function t.field() spin() end
local index = setmetatable({}, {__index = function() t.field() end})
function global(...)
  for _ in function() return index.x end do end
end
local copy = global
pcall(function() copy(1, 2) end))";
  const CommandResult result = Run(R"(vmp record -o p.pb.gz -- luajit -joff app.lua |
    sed -nE "s/.*app.lua(:[0-9]+): in (function '(.*)'|(.*))/;\3\4\1/p" | tr -d '\n')");
  EXPECT_THAT(result.out,
              HasSubstr(";(for generator):8;copy:8;function <app.lua:11>:11;main chunk:11"));
  EXPECT_THAT(StacksWithLines(), HasSubstr('|' + result.out + '|'));
}

TEST_F(Interpreters, AnotherListenerDoesNotDisplaceTheLuaJitAdapter) {
  const CommandResult result =
      Run("vmp record -o p.folded -- luajit -jv $tree/tests/real_vms/mixed.lua 0.5");
  EXPECT_THAT(result.err, HasSubstr("[TRACE"));
  EXPECT_GT(Count(";spill [interpreted];mixed.lua:5 [optimized]"), 20);
}

TEST_F(Interpreters, TheGuidesExampleHasItsStacksFromInsideAndFromOutside) {
  Run("p='" + Prefix() + R"('; gcc -std=gnu99 -O2 -Wall -Wextra -Werror "-I$p/include" "-L$p/lib" \
    "-Wl,-rpath,$p/lib" "$p/share/doc/vm_profiler/docs/interpreter_example.c" -lvm_profiler)");
  for (const std::string engine : {"inside", "outside"}) {
    Run("vmp record --engine " + engine + " -o p.folded -- ./a.out");
    EXPECT_GT(Count(";run [interpreted];work [interpreted];spin [interpreted]"), 10) << engine;
    EXPECT_EQ(Count("[broken"), 0) << engine;
  }
}

TEST_F(Interpreters, AWrongDescriptionIsToldOfWithTheExpressionThatFailed) {
  const CommandResult result = Run("p='" + Prefix() + R"('
    sed 's/text(\[function + NAME\])/text([NAME])/' "$p/share/doc/vm_profiler/docs/interpreter_example.c" >wrong.c
    gcc -O2 "-I$p/include" "-L$p/lib" "-Wl,-rpath,$p/lib" wrong.c -lvm_profiler && vmp record -o p.folded -- ./a.out)");
  EXPECT_THAT(result.err, HasSubstr("frame chain could not be read"));
  EXPECT_GT(Count("[broken frame chain];[name failed];_start;"), 10);
}

}  // namespace
}  // namespace vmp::test
