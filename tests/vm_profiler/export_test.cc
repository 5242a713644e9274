#include "vm_profiler/export.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/support/results.h"
#include "vm_profiler/profile/profile_builder.h"

namespace vmp {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using Quality = Profile::Sample::Quality;

class Outputs : public testing::Test {
 protected:
  Outputs() {
    profile.clock = Clock::kTaskClock;
    profile.interval = std::chrono::milliseconds(1);
    profile.threads.resize(1);
  }

  FrameIndex Native(const std::string& name) {
    return builder.AddFrame({builder.AddFunction({name, "/bin/vm"})});
  }
  FrameIndex Script(const std::string& name, Tier tier, uint32_t line, bool inlined = false) {
    return builder.AddFrame(
        {builder.AddFunction({name, "a.vm", 1, Profile::Function::Kind::kScript}),
         {line},
         tier,
         inlined ? 1U : 0U});
  }
  void Add(const std::vector<FrameIndex>& frames, double milliseconds,
           Quality quality = Quality::kComplete, WalkEnd end = WalkEnd::kRoot) {
    StackIndex stack = StackIndex::kNone;
    for (const FrameIndex frame : frames) stack = builder.AddStack(stack, frame);
    profile.threads[0].samples.push_back({.weight = static_cast<int64_t>(milliseconds * 1e6),
                                          .stack = stack,
                                          .quality = quality,
                                          .end = end});
  }
  std::string Folded() {
    std::ostringstream out;
    EXPECT_THAT(Export(profile, Format::kFolded, out), IsOk());
    return out.str();
  }

  internal::ProfileBuilder builder;
  Profile& profile = builder.profile();
};

TEST_F(Outputs, FoldedAddsUpStacksBeforeRoundingToIntervals) {
  Add({Native("main"), Script("f", Tier::kInterpreted, 2)}, 1.3);
  Add({Native("main"), Script("f", Tier::kInterpreted, 3)}, 1.3);
  Add({Native("main"), Script("f", Tier::kOptimized, 2), Script("g", Tier::kOptimized, 9, true)},
      4);
  Add({Native("main")}, 0.4);
  Add({builder.AddNote("too deep"), Native("leaf")}, 1);
  EXPECT_EQ(Folded(),
            "[too deep];leaf 1\n"
            "main;f [interpreted] 3\n"
            "main;f [optimized];g [inlined] 4\n");
}

TEST_F(Outputs, FoldedKeepsTheTrueDepthAndCountForOddNames) {
  Add({Native("{x}"), Native("La/B;::f"), Native("a\nb\x01z"), Native(""), Native("\xff\xc3\xa9"),
       Native("thread 12")},
      2);
  EXPECT_EQ(Folded(), "_{x};La/B:::f;a b z;(anonymous);\uFFFD\u00e9;thread_12 2\n");
}

TEST_F(Outputs, TheSummaryGivesEachSourceOfRulesItsShareOfFrames) {
  const auto frame = [this](Provenance provenance) {
    return builder.AddFrame(
        {.function = builder.AddFunction({"f", "/bin/vm"}), .provenance = provenance});
  };
  using enum Provenance;
  Add({frame(kCompiler), frame(kVm), frame(kNone), frame(kInferred)}, 1);
  Add({frame(kCompiler), frame(kVm)}, 1);
  EXPECT_THAT(Summarize(profile), HasSubstr("\nFrames by source of rule: VM 40.0%, compiler 40.0%, "
                                            "inferred 20.0%, guessed 0.0%\n"));
  for (int i = 0; i < 10'000; ++i) Add({frame(kCompiler)}, 1);
  Add({frame(kGuessed)}, 1, Quality::kIncomplete);
  EXPECT_THAT(Summarize(profile), HasSubstr("guessed 0.1%")) << "rounding must not hide a guess";
}

TEST_F(Outputs, TheSummaryCountsRecursionOnceAndNamesEveryLoss) {
  const FrameIndex interpreted = Script("f", Tier::kInterpreted, 2);
  Add({Native("main"), interpreted, Script("f", Tier::kBaseline, 2)}, 60);
  Add({Native("main"), interpreted, Native("qsort")}, 25);
  Add({builder.AddNote("bad rule"), Native("qsort")}, 5, Quality::kIncomplete, WalkEnd::kBadRule);
  Add({builder.AddNote("kernel")}, 10, Quality::kNoStack);
  profile.threads[0].counts = {6, 2, 1};
  profile.threads.push_back({.failure = "no timer"});
  EXPECT_EQ(Summarize(profile),
            R"(3 samples over 100.0 ms of CPU time in 2 threads (task clock, 1000 Hz)

        self time       total time  function
     60 ms  60.0%     85 ms  85.0%  f  (a.vm:1)
     30 ms  30.0%     30 ms  30.0%  qsort  (vm)
     10 ms  10.0%     10 ms  10.0%  [kernel]

        self time  tier
     60 ms  60.0%  baseline
     30 ms  30.0%  native
     10 ms  10.0%  [kernel]

Complete stacks: 2 of 3 (66.66%), bad rule: 1
Lost samples: 3, buffer full: 2, overload: 1
Threads not sampled: 1 (no timer)
)");
}

TEST_F(Outputs, AnEmptyProfileSaysWhy) {
  profile.threads.clear();
  EXPECT_THAT(Summarize(profile), HasSubstr("No thread was registered"));
  EXPECT_EQ(Folded(), "");
}

TEST_F(Outputs, SavingReplacesTheFileOrSaysWhyNot) {
  const fs::path directory = fs::path(testing::TempDir()) / "saving";
  fs::remove_all(directory);
  fs::create_directories(directory / "folder.folded");
  fs::create_symlink("/dev/full", directory / "full.folded");
  std::ofstream(directory / "P.FOLDED") << "an older and longer profile";
  Add({Native("main")}, 1);

  EXPECT_THAT(CheckProfilePath(directory / "p.txt"), FailsWith("from its extension; use .folded"));
  EXPECT_THAT(CheckProfilePath(directory / "no/p.folded"), FailsWith("No such file or directory"));
  EXPECT_THAT(CheckProfilePath(directory / "folder.folded"), FailsWith("it is a directory"));
  EXPECT_THAT(SaveProfile(profile, directory / "full.folded"), FailsWith("No space left"));
  EXPECT_THAT(CheckProfilePath(directory / "new.folded"), IsOk());
  EXPECT_THAT(SaveProfile(profile, directory / "P.FOLDED"), IsOk());
  EXPECT_EQ(fs::file_size(directory / "P.FOLDED"), Folded().size());
  EXPECT_EQ(std::distance(fs::directory_iterator(directory), {}), 3) << "no draft is left behind";
}

}  // namespace
}  // namespace vmp
