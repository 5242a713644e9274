#include <regex>

#include "tests/publish/small_jit_fixture.h"

namespace vmp::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

// From the callee of the generated code to the interpreter.
const std::string kMixedFrames =
    "notify at lib.js:31 [inlined]\n"
    "inner at app.js:13 [optimized]\n"
    "adaptor [stub]\n"
    "outer at app.js:3 [baseline]\n"
    "run #9 forged at app.js:22 [interpreted]\n"
    "crasher::Interpret(SmallJit const&)";

class Backtraces : public SmallJit {
 protected:
  void SetUp() override { Output("build g++ crasher.cc -std=c++20"); }

  // Without the frames' numbers and addresses.
  std::string Frames(const std::string& mode) const {
    static const std::regex noise(R"((^|\n)#\d+ |\+0x[0-9a-f]+(?=\)))");
    return std::regex_replace(Output("timeout 60 ./app " + mode), noise, "$1");
  }
};

TEST_F(Backtraces, OneCallGivesEveryKindOfFrameWithItsLine) {
  const std::string line =
      Output("grep -n 'The line of Describe' $programs/crasher.cc | cut -d: -f1");
  const std::string frames = Frames("text");
  EXPECT_THAT(frames,
              ContainsRegex(
                  "^[a-z:]*Describe[()]* at [^\n]*/crasher.cc:" + line.substr(0, line.size() - 1) +
                  " \\[inlined]\ncrasher::Fail\\(long\\) at [^\n]*:[0-9]+ \\(app\\)\n"));
  EXPECT_THAT(frames, AllOf(HasSubstr(kMixedFrames + " at "), EndsWith("_start (app)\n")));
}

TEST_F(Backtraces, ACrashHandlerNamesEveryKindOfFrame) {
  for (const char* mode : {"fault", "profiled"}) {
    EXPECT_THAT(Frames(mode), AllOf(StartsWith("crasher::Fail(long) (app)\n" + kMixedFrames +
                                               " (app)\nmain (app)\n"),
                                    EndsWith("_start (app)\n")));
  }
  EXPECT_THAT(Frames("no-context"), AllOf(StartsWith("crasher::OnCrash("), HasSubstr(kMixedFrames),
                                          EndsWith("_start (app)\n")));
  // The address is the one that addr2line takes.
  EXPECT_THAT(Output(R"(addr2line -fCe app $(./app fault | sed -n 's/^#0 .*+\(0x.*\))$/\1/p'))"),
              StartsWith("crasher::Fail(long)\n"));
}

TEST_F(Backtraces, ACallThroughANullPointerKeepsItsCaller) {
  EXPECT_THAT(
      Frames("null-call"),
      AllOf(StartsWith("[unknown] (0x0)\n[guessed]\ncrasher::Fail(long) (app)\n" + kMixedFrames),
            EndsWith("_start (app)\n")));
}

TEST_F(Backtraces, ACrashHandlerNeedsNoEarlierCall) {
  for (const std::string build : {"build", "build_static"}) {
    Output(build + " g++ crasher.cc -std=c++20 -fuse-ld=lld -B/usr/lib/llvm-19/bin");
    EXPECT_THAT(Frames("first-call"), AllOf(StartsWith("crasher::Fail(long) (app)\nmain (app)\n"),
                                            EndsWith("_start (app)\n")));
  }
}

TEST_F(Backtraces, ACrashHandlerWorksWithinAMallocThatFoundTheHeapCorrupt) {
  EXPECT_THAT(Frames("heap"),
              AllOf(HasSubstr("abort (libc.so.6)\n"),
                    HasSubstr("malloc (libc.so.6)\ncrasher::CorruptTheHeap() (app)\n"),
                    HasSubstr(kMixedFrames), EndsWith("_start (app)\n")));
}

TEST_F(Backtraces, AfterAStackOverflowBothEndsOfTheStackShow) {
  for (const char* mode : {"overflow", "overflow-thread"}) {
    const std::string frames = Frames(mode);
    EXPECT_THAT(frames, AllOf(StartsWith("crasher::Overflow(int) (app)\n"),
                              ContainsRegex("\n\\[[0-9]{5,} frames left out]\n"),
                              HasSubstr(kMixedFrames), EndsWith(")\n")));
    EXPECT_LT(std::ranges::count(frames, '\n'), 260);
  }
}

TEST_F(Backtraces, ACrashHandlerSaysWhatItCouldNotRead) {
  EXPECT_THAT(Frames("no-descriptors"),
              EndsWith("[cannot read /proc/self/maps, so native code is unknown]\n"));
}

}  // namespace
}  // namespace vmp::test
