// Reading, merging and comparing saved profiles.
#include <random>
#include <sstream>

#include "tests/support/command.h"
#include "tests/support/known_profiles.h"
#include "tests/support/results.h"
#include "vm_profiler/export/formats.h"
#include "vm_profiler/report/combine.h"
#include "vm_profiler/report/readers.h"
#include "vm_profiler/report/text_reports.h"
#include "vm_profiler/view.h"

namespace vmp::test {
namespace {

using namespace internal;
using testing::HasSubstr;
using testing::Not;

Result<Profile> Read(const std::string& bytes) {
  std::istringstream in(bytes);
  return ReadProfile(in);
}

std::string Gzipped(const Profile& profile) {
  std::ostringstream out;
  Export(profile, Format::kPprof, out).OrAbort();
  return out.str();
}

Profile Reread(Fixture fixture) { return Read(Gzipped(fixture.profile())).value(); }

std::string Difference(const std::string& before, const std::string& after,
                       bool normalize = false) {
  return ReportDifference(
      PutSideBySide(Read(before).value(), Read(after).value(), normalize).value(), 20);
}

TEST(Pprof, OurOwnComesBackWithItsTiersTimesAndWarnings) {
  Fixture known = Known();
  known.profile().warnings = {"a library was gone"};
  known.profile().threads[0].counts.lost_to_overload = 3;
  known.profile().threads[0].samples[0].quality = Profile::Sample::Quality::kIncomplete;
  const Profile read = Reread(known);
  EXPECT_EQ(ToFolded(read), ToFolded(known.profile()));
  EXPECT_EQ(Summarize(read), Summarize(known.profile()));
  const View view{.thread = "main", .labels = {{"isolate", "a"}}, .from = 4ms, .to = 8ms};
  EXPECT_EQ(ToFolded(ApplyView(read, view).value()),
            ToFolded(ApplyView(known.profile(), view).value()));
  EXPECT_EQ(ToFolded(Reread(OddNames())), ToFolded(OddNames().profile()));
}

TEST(Pprof, AllocationsComeBackAsTotals) {
  Profile read = Reread(WithAllocations());
  Profile original = WithAllocations().profile();
  for (const auto metric :
       {Profile::Metric::kTime, Profile::Metric::kAllocatedBytes, Profile::Metric::kLiveBytes}) {
    read.metric = original.metric = metric;
    EXPECT_EQ(ToFolded(read), ToFolded(original));
  }
  EXPECT_THAT(Summarize(read), HasSubstr("3.0 KiB  75.0%  Array"));
  EXPECT_EQ(read.allocation_interval, 4096);
  EXPECT_THAT(ApplyView(read, {.to = 1ms}), FailsWith("only totals"));
}

TEST(Pprof, EveryTruncationIsRefusedAndNoDamageCrashes) {
  const std::string packed = Gzipped(Known().profile());
  for (size_t size = 0; size < packed.size(); ++size)
    EXPECT_FALSE(Read(packed.substr(0, size)).ok()) << size;
  EXPECT_THAT(Read(packed.substr(0, packed.size() / 2)), FailsWith("cut short"));

  std::mt19937 random(1);
  size_t accepted = 0;
  for (const std::string& plain :
       {ToPprof(Known().profile()), ToPprof(WithAllocations().profile())}) {
    for (size_t size = 0; size < plain.size(); ++size)
      EXPECT_FALSE(Read(plain.substr(0, size)).ok()) << size;
    for (int round = 0; round < 3000; ++round) {
      std::string damaged = plain;
      for (int i = 0; i <= round % 3; ++i)
        damaged[random() % damaged.size()] = static_cast<char>(random());
      const Result<Profile> read = Read(damaged);
      if (!read.ok()) continue;
      ++accepted;
      EXPECT_FALSE(
          (Summarize(read.value()) + ToHtml(read.value()) + ToFirefox(read.value())).empty());
      (void)ApplyView(read.value(), {.script_only = true, .function = "sum"});
    }
  }
  EXPECT_GT(accepted, 500);
}

TEST(Release, ItsPprofAndFoldedFilesOpenWholeAndAgree) {
  const std::string directory = "tests/compat/profiles/0.1.0/";
  const std::string folded = ReadFile(directory + "mixed_stack.folded");
  const Profile from_folded = Read(folded).value();
  EXPECT_EQ(ToFolded(from_folded), folded);

  // Its pprof file has the tier of each leaf, but of no caller.
  const Profile from_pprof = Read(ReadFile(directory + "mixed_stack.pb.gz")).value();
  const View view{.script_only = true, .merge_tiers = true};
  const std::string scripts = ToFolded(ApplyView(from_pprof, view).value());
  EXPECT_THAT(scripts, HasSubstr("(top level) [script];sort_round [script];by_digit_sum [script]"));
  EXPECT_THAT(scripts, Not(testing::ContainsRegex("qsort|entry")));
  EXPECT_THAT(ReportDifference(PutSideBySide(from_folded, from_pprof, false).value(), 1),
              HasSubstr("\n0 of "));

  const Profile leak = Read(ReadFile(directory + "leak.pb.gz")).value();
  EXPECT_THAT(Summarize(leak), testing::ContainsRegex("function\n[^\n]*remember  .leak.vm:14"));
}

TEST(Release, AFileWithOurOwnFieldsOpensWithItsTiersTimesAndCode) {
  const std::string stem = "tests/compat/profiles/0.2.0/mixed_stack";
  const Profile read = Read(ReadFile(stem + ".pb.gz")).value();
  EXPECT_EQ(ToFolded(read), ReadFile(stem + ".folded"));
  EXPECT_THAT(ApplyView(read, {.from = 100ms}), IsOk());
  // Only a reader for the CPU that it was made on keeps its code.
  EXPECT_NE(read.code.empty(), read.warnings.empty());
}

TEST(Folded, OursComesBackWithItsProcessesNotesAndTiers) {
  const std::string text =
      "node (pid 7);[too deep];f [baseline];g [inlined] 3\nnode (pid 7);[unsampled] 2\nsh (pid "
      "8);main;[kernel] 5\n";
  const Profile read = Read(text).value();
  EXPECT_EQ(ToFolded(read), text);
  EXPECT_EQ(ToFolded(ApplyView(read, {.script_only = true, .process = "node"}).value()),
            text.substr(0, text.find("sh (")));
  EXPECT_THAT(Summarize(read),
              testing::AllOf(HasSubstr("10 samples\n"), HasSubstr("Marked incomplete: too deep: 3"),
                             Not(HasSubstr(" ms"))));
  const std::string merged = "f [script];[baseline] 1\nf [script];g [script];[optimized] 2\n";
  EXPECT_EQ(ToFolded(Read(merged).value()), merged);
}

TEST(Folded, OtherToolsScriptFramesAreKnown) {
  const Profile read =
      Read("start;A.run_[j];A.get_[i];read_[k] 2\nmain;go (app.py:3);[libc.so.6] 1\n").value();
  EXPECT_EQ(ToFolded(ApplyView(read, {.script_only = true}).value()),
            "A.run [jit];A.get [inlined] 2\ngo [interpreted] 1\n");
}

TEST(Folded, HowItWasSavedMakesNoDifference) {
  using namespace std::string_literals;
  for (const std::string& text :
       {"a;é b 1\nc 2"s, "a;é b 1\rc 2\r"s, "\uFEFFa;é b 1\r\nc 2\r\n\r\n"s,
        "# made by x\n a;é b\t1 \n\nc  1\nc 1\nd 0\n"s,
        "\xff\xfe"
        "a\0;\0\xe9\0 \0b\0 \0"
        "1\0\r\0\n\0c\0 \0"
        "2\0"s})
    EXPECT_EQ(ToFolded(Read(text).value()), "a;é b 1\nc 2\n");
}

TEST(AnyFile, AnErrorNamesItsCause) {
  EXPECT_THAT(Read(""), FailsWith("no stacks"));
  EXPECT_THAT(Read("a;b 1\na;c"), FailsWith("line 2 does not end in a whole number"));
  EXPECT_THAT(Read("a 1.5\n"), FailsWith("line 1"));
  EXPECT_THAT(Read("a 1 2\nb 0 3\n"), FailsWith("two counts"));
  EXPECT_THAT(Read("a -1\n"), FailsWith("negative"));
  EXPECT_THAT(Read("a 9000000000000000000\n"), FailsWith("too large"));
  EXPECT_THAT(Read(ToFirefox(Known().profile())), FailsWith("it is JSON"));
  EXPECT_THAT(Read(ToHtml(Known().profile())), FailsWith("it is a web page"));
  EXPECT_THAT(Read("\x89PNG\r\n\x1a\n"), FailsWith("neither a pprof file nor folded"));
}

TEST(Merge, WindowsFollowEachOtherAndOnlyTheLastOnesBlocksAreLive) {
  Fixture later = Known();
  later.profile().start_time += 100ms;
  const Profile both = MergeProfiles({Reread(later), Reread(Known())}).value();
  EXPECT_EQ(both.duration, 200ms);
  EXPECT_THAT(Summarize(both), HasSubstr("80 samples over 80.0 ms of CPU time in 2 threads"));
  EXPECT_EQ(ToFolded(ApplyView(both, {.from = 100ms}).value()), ToFolded(later.profile()));
  EXPECT_THAT(
      Summarize(MergeProfiles({Reread(WithAllocations()), Reread(WithAllocations())}).value()),
      HasSubstr("22.0 KiB allocated, 4.0 KiB live"));
}

TEST(Merge, ProcessesStayApartAndUnitsMustAgree) {
  Fixture other = Known();
  other.profile().process_id = 200;
  EXPECT_THAT(ToFolded(MergeProfiles({Reread(Known()), Reread(other)}).value()),
              HasSubstr("toy (pid 200);compile;emit [inlined] 10\n"));
  other.profile().clock = Clock::kWall;
  EXPECT_THAT(MergeProfiles({Reread(Known()), Reread(other)}),
              FailsWith("CPU time, and another wall time"));
  const Profile mixed =
      MergeProfiles({Read("compile;emit [inlined] 5").value(), Reread(Known())}).value();
  EXPECT_THAT(Summarize(mixed), testing::AllOf(HasSubstr("15 ms  33.3%  emit\n"),
                                               HasSubstr("samples of 1000 microseconds")));
}

TEST(Report, AFunctionHasItsLinesCallersAndCallees) {
  EXPECT_EQ(ReportFunction(Known().profile(), "sum", 5).value(), R"(sum  (app.js:4)
     30 ms  75.0%  total
     10 ms  25.0%  self: baseline 60.0%, optimized 40.0%

        self time  line
      6 ms  15.0%  5
      4 ms  10.0%  6

       total time  caller
     30 ms  75.0%  run  (app.js:7)

       total time  callee
     20 ms  50.0%  square  (app.js:1)
)");
  EXPECT_THAT(ReportFunction(Read("f;f;f;g 3").value(), "f", 5).value(),
              HasSubstr("caller\n         3 100.0%  f\n"));
}

TEST(Diff, AChangeCountsOnlyBeyondThreeStandardDeviations) {
  const std::string text = Difference("m;a 100\nm;b 100\nm;gone 50\n", "m;a 148\nm;b 146\n");
  EXPECT_THAT(text,
              HasSubstr("          50           0         -50          21  changed       gone\n"
                        "         100         148         +48          47  changed       a\n"
                        "         100         146         +46          47  within noise  b\n"));
  EXPECT_THAT(Difference("a 100\nb 300\n", "a 200\nb 600\n", /*normalize=*/true),
              HasSubstr("\n0 of 2 functions"));
  EXPECT_EQ(ToDifferentialFolded(
                PutSideBySide(Read("a 1\nb 2").value(), Read("b 3").value(), false).value()),
            "a 1 0\nb 2 3\n");
}

TEST(Diff, TwoDrawsFromOneProgramRarelyDiffer) {
  std::mt19937 random(1);
  const auto draw = [&random] {
    std::string text;
    for (int i = 0; i < 2000; ++i)
      text += std::to_string(i) + ' ' +
              std::to_string(std::poisson_distribution(50 + i % 100)(random)) + '\n';
    return text;
  };
  const std::string text = Difference(draw(), draw());
  const int flagged = std::stoi(text.substr(text.find("\n\n")));
  EXPECT_TRUE(flagged >= 1 && flagged <= 15) << text;  // 5.4 are expected.
}

TEST(Diff, AFunctionThatHasMovedIsStillOne) {
  Fixture moved = Known();
  for (Profile::Function& function : moved.profile().functions) {
    function.file = "/elsewhere/" + function.file;
    function.line += 10;
  }
  EXPECT_THAT(Difference(Gzipped(Known().profile()), Gzipped(moved.profile())),
              HasSubstr("\n0 of 3 functions"));
}

}  // namespace
}  // namespace vmp::test
