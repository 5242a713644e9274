// vmp report and vmp diff, and the flags of vmp record that lead to them.
#include "tests/support/installed_tree.h"
#include "tests/support/results.h"

namespace vmp::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Reports : public InstalledTree {
 protected:
  std::string Output(const std::string& commands) const {
    const CommandResult result = Run("set -e; export HOME=$PWD\n" + commands);
    EXPECT_EQ(result.status, 0) << result.err;
    return result.out;
  }

  std::string ErrorOf(const std::string& command) const {
    const CommandResult result = Run(command);
    EXPECT_EQ(result.status, 125) << command;
    EXPECT_EQ(result.out, "") << command;
    return result.err;
  }
};

TEST_F(Reports, ARecordingTakesTheSameViewsAsAReport) {
  Output(
      "vmp record --script-only --focus sort_round --label zone=a -o p.folded -o p.pb.gz -- "
      "jit_test_vm \"$examples/mixed_stack.vm\"\n"
      "vmp report p.pb.gz --where zone=a -o again.folded");
  EXPECT_GT(Count("digit_sum ["), 50);
  EXPECT_EQ(Count("sort_round ["), Count(""));
  EXPECT_EQ(Count("qsort"), 0);
  EXPECT_EQ(ReadFile(directory / "again.folded"), ReadFile(directory / "p.folded"));
  EXPECT_THAT(Output("go tool pprof -tags p.pb.gz 2>&1"),
              ContainsRegex("zone: Total[^\n]*\n[^\n]*100%.: a"));
}

TEST_F(Reports, AViewThatMatchesNothingDoesNotCostTheRecording) {
  const CommandResult result =
      Run("vmp record --focus sort_rou -o p.folded -- jit_test_vm \"$examples/mixed_stack.vm\"");
  EXPECT_THAT(
      result.err,
      HasSubstr(
          "the view was not applied: no function is named 'sort_rou'; the profile has sort_round"));
  EXPECT_GT(Count("qsort"), 50);
}

TEST_F(Reports, HotInstructionsHaveTheirSourceInProcessAndFromOutside) {
  for (const std::string start : {"jit_test_vm --keep-code --profile p.pb.gz",
                                  "vmp record --keep-code -o p.pb.gz -- jit_test_vm"}) {
    Output(start + " \"$examples/mixed_stack.vm\"");
    const std::string text = Output("vmp report p.pb.gz --instructions --function digit_sum");
    EXPECT_THAT(text, ContainsRegex("optimized at 0x"));
    EXPECT_THAT(
        text,
        ContainsRegex(
            "% +0x[0-9a-f]+  [a-z][^\n]*mixed_stack.vm:1[3-5][^\n]*:  (while|sum =|n = n / 10)"));
    EXPECT_THAT(text, Not(HasSubstr("not an instruction")));
  }
  Output(
      "vmp record --keep-code -o p.pb.gz -- jit_test_vm --rules withheld "
      "\"$examples/mixed_stack.vm\"");
  EXPECT_THAT(Output("vmp report p.pb.gz --instructions"),
              ContainsRegex("generated code[^\n]*, jit at 0x"));
}

// The two functions keep taking each other's address. A copy of the wrong one mostly begins within
// an instruction, and so has bytes that cannot be decoded.
TEST_F(Reports, CodeThatTookTheAddressOfASampledRegionIsNotShownForIt) {
  Output(
      R"(sed 's/round < 20/round < 300/; s/1500/60/; s/15_000/600/' "$examples/code_churn.vm" >t.vm)");
  const CommandResult recorded =
      Run("vmp record --hz 4000 --keep-code -o p.pb.gz -- jit_test_vm t.vm");
  EXPECT_THAT(recorded.err, HasSubstr("some machine code could not be kept"));
  for (const std::string function : {"collatz", "gcd"}) {
    const std::string text = Run("vmp report p.pb.gz --instructions --function " + function).out;
    EXPECT_THAT(text, Not(HasSubstr("not an instruction")));
  }
}

// pprof reads the program's file with objdump, so the two must agree on each hot address. Without
// -show, Debian 12's pprof may take an address in another file for the program's, and give up.
TEST_F(Reports, PprofDisassemblesNativeCodeAtTheSameAddresses) {
  Output("GO111MODULE=off GOPATH=/usr/share/gocode go build -o pprof github.com/google/pprof");
  for (const std::string flags :
       {"-fPIE -pie", "-no-pie", "-fPIE -pie -fuse-ld=lld -B/usr/lib/llvm-19/bin"}) {
    Output(
        "echo 'volatile long n; int main() { for (long i = 0; i < 200000000; ++i) n = n * 3 + 1; "
        "}' >hot.c\n"
        "gcc -O1 -g " +
        flags + " hot.c -o hot; vmp record --keep-code -o p.pb.gz -- ./hot");
    const std::string ours = Output(
        "vmp report p.pb.gz --instructions --function main >ours; grep -q 'hot.c:1' ours\n"
        "start=$(nm hot | awk '$3 == \"main\" { print $1 }')\n"
        "awk '$1 ~ /%$/ { print $2 }' ours | while read at; do printf '%x\\n' $((0x$start + at)); "
        "done");
    const std::string theirs = Output(
        "./pprof -disasm=main -show=^main p.pb.gz | awk '/^ROUTINE/ { is_main = $3 == \"main\" } "
        "is_main' | awk '$1 ~ /^[0-9]/ && $3 ~ /:$/ { sub(/:/, \"\", "
        "$3); print $3 }'");
    EXPECT_NE(ours, "");
    EXPECT_EQ(ours, theirs) << flags;
  }
}

TEST_F(Reports, AFunctionWithNoSymbolHasOneListingAndAFileDoesNotDifferFromItself) {
  Output("seq 900000 >numbers; vmp record --keep-code -o p.pb.gz -- gzip -9 numbers");
  EXPECT_EQ(
      Output("vmp report p.pb.gz --instructions | awk '/native at/ { print $1 }' | sort | uniq -d"),
      "");
  EXPECT_THAT(Output("vmp report p.pb.gz --instructions"), HasSubstr("gzip+0x"));
  EXPECT_THAT(Output("vmp diff p.pb.gz p.pb.gz"), HasSubstr("(all)\n\n0 of "));
}

TEST_F(Reports, GosOwnProfilesAreReadWithTheTotalsThatPprofFinds) {
  Output(R"(cat >a_test.go <<END
package a
import "testing"
var kept [][]byte
func TestWork(t *testing.T) { for i := 0; i < 3000000; i++ { kept = append(kept[:len(kept)%999], make([]byte, 500)) } }
END
    go test -cpuprofile cpu.prof -memprofile mem.prof a_test.go)");
  const std::string total = R"( | sed -n 's/.* of \([0-9]*\).* total$/\1/p')";
  const std::string milliseconds = Output("go tool pprof -top -unit=ms cpu.prof" + total);
  EXPECT_THAT(Output("vmp report cpu.prof"),
              HasSubstr("over " + std::to_string(std::stoi(milliseconds)) + ".0 ms of CPU time"));
  EXPECT_THAT(Output("vmp report mem.prof -o p.folded"), ContainsRegex("function\n[^\n]*TestWork"));
  EXPECT_EQ(Count(""), std::stoll(Output("go tool pprof -top -unit=B mem.prof" + total)));
}

TEST_F(Reports, ADifferenceGoesToStandardOutput) {
  EXPECT_THAT(Output("echo 'm;a 100' >1.folded; printf 'm;a 300\\nm;b 40' >2.folded; vmp diff "
                     "1.folded 2.folded"),
              ContainsRegex("\\+200 +60  changed +a\n"));
  EXPECT_THAT(Output("vmp diff --focus b 1.folded 2.folded"),
              AllOf(ContainsRegex("\\+40 .* b\n"), HasSubstr("1.folded: no function is named")));
}

TEST_F(Reports, BadInputIsRefusedWithItsCauseAndNothingIsOverwritten) {
  Output("echo 'a 1' >p.folded; head -c 300000000 /dev/zero | gzip -1 >big.pb.gz");
  EXPECT_THAT(ErrorOf("vmp report big.pb.gz"), HasSubstr("big.pb.gz: it holds more than 256 MiB"));
  EXPECT_THAT(ErrorOf("vmp report /dev/zero"), HasSubstr("more than 256 MiB"));
  EXPECT_THAT(ErrorOf("vmp report p.folded none"), HasSubstr("none: No such file"));
  EXPECT_THAT(ErrorOf("vmp report ."), HasSubstr("is a directory"));
  EXPECT_THAT(ErrorOf("vmp report p.folded -o ./p.folded"), HasSubstr("one of the files to read"));
  EXPECT_THAT(ErrorOf("vmp report p.folded --instructions"), HasSubstr("--keep-code"));
  EXPECT_THAT(ErrorOf("vmp report p.folded --from 1"), HasSubstr("only totals"));
  EXPECT_THAT(ErrorOf("vmp report p.folded --metric live-bytes"), HasSubstr("no allocations"));
  EXPECT_THAT(ErrorOf("vmp diff p.folded p.folded -o d.json"),
              HasSubstr("only as .html or .folded"));
  EXPECT_THAT(ErrorOf("vmp record --label thread=a -- true"), HasSubstr("cannot set"));
  EXPECT_THAT(ErrorOf("vmp record --on-save 'cp -t up;' -- true"), HasSubstr("where it goes"));
  EXPECT_THAT(ErrorOf("vmp record --label zone -- true"), HasSubstr("is not KEY=VALUE"));
}

TEST_F(Reports, ASlowAndFailingCommandGetsEveryWindowAsAnArgument) {
  const CommandResult result =
      Run(R"(vmp record --clock wall --every 0.1 -o '-$(touch x); y.pb.gz' \
      --on-save 'echo out; sleep 0.3; test -s "$1" && basename "$1" >>handed; exit 3' -- sleep 0.55)");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, "");
  std::string saved;
  for (const std::string& file : Files()) saved += file != "handed" ? file + '\n' : "";
  EXPECT_THAT(saved, HasSubstr("-$(touch x); y.0003.pb.gz\n"));
  EXPECT_EQ(ReadFile(directory / "handed"), saved);
  EXPECT_THAT(result.err, AllOf(ContainsRegex("exited with 3 for /.*y.0001.pb.gz, which is kept"),
                                Not(HasSubstr("not all was recorded"))));
  EXPECT_THAT(Output("vmp report -- ./-*.pb.gz"), HasSubstr("of wall time in 1 thread"));
  EXPECT_EQ(Output("mkdir to; vmp record -o 'a b.folded' --on-save 'cp -t to' -- true; ls to"),
            "a b.folded\n");
}

}  // namespace
}  // namespace vmp::test
