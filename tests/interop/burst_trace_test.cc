#include "vm_profiler/verify/burst_trace.h"

#include <gtest/gtest.h>

namespace vmp::internal {
namespace {

using Event = BurstTrace::Step::Event;

// Each letter is a return address, newest first.
struct Step {
  std::string_view walked;
  Event event = Event::kNone;
  char returned_to = 0;
  std::string_view called;
};

// A walk that ends in 'z' has reached the root, and one with a '?' has guessed. Returns a letter
// for each step, in order of verdict: c(onfirmed), u(nconfirmed), g(uessed), i(ncomplete) or
// w(rong).
std::string Judge(const std::vector<Step>& steps) {
  BurstTrace trace(std::pmr::get_default_resource());
  const auto keep = [](std::string_view letters, std::pmr::vector<Address>& all) {
    const auto start = static_cast<uint32_t>(all.size());
    for (const char letter : letters) {
      if (letter != '?') all.emplace_back(letter);
    }
    return BurstTrace::Slice{start, static_cast<uint32_t>(all.size()) - start};
  };
  for (const Step& step : steps) {
    trace.steps.push_back(
        {{},
         keep(step.walked, trace.walked),
         keep(step.called, trace.called),
         step.walked.ends_with('z'),
         step.walked.starts_with('?') ? std::optional(CodeLocation()) : std::nullopt,
         step.event,
         Address() + step.returned_to});
  }
  trace.walked_locations.resize(trace.walked.size());
  BurstFindings findings;
  JudgeBurst(trace, findings);
  std::string verdicts;
  for (const auto& [finding, count] : findings) {
    if (finding.verdict <= Verdict::kWrong)
      verdicts.append(static_cast<size_t>(count), kVerdictNames[Raw(finding.verdict)][0]);
  }
  return verdicts;
}

TEST(JudgeBurst, OnlyACallOrAReturnConfirmsACaller) {
  EXPECT_EQ(Judge({{"abz"}, {"abz", Event::kCall}, {"xabz", Event::kReturn, 0, "x"}, {"abz"}}),
            "cuuu");
  EXPECT_EQ(Judge({{"abz"}, {"abz", Event::kOuterReturn, 'a'}, {"bz"}}), "ccu");
}

TEST(JudgeBurst, AMispredictedReturnFailsEveryStepThatPredictedIt) {
  EXPECT_EQ(Judge({{"bz"}, {"bz"}, {"bz"}, {"abz", Event::kOuterReturn, 'a'}, {"bz"}}), "cuwww");
  EXPECT_EQ(
      Judge({{"acz"}, {"acz", Event::kOuterReturn, 'a'}, {"bz", Event::kOuterReturn, 'b'}, {"z"}}),
      "cuww");
}

TEST(JudgeBurst, TheStackMayNotChangeByItself) {
  EXPECT_EQ(Judge({{"abz"}, {"bz"}, {"abz"}}), "uuw");
  EXPECT_EQ(Judge({{"abz"}, {"abz"}, {"abz", Event::kJump}, {"bz", Event::kJump}, {"bz"}}),
            "uuuww");
  EXPECT_EQ(Judge({{"abz", Event::kCall}, {"abz", Event::kNone, 0, "x"}}), "uw");
}

TEST(JudgeBurst, GuessesAndBrokenWalksAreApart) {
  EXPECT_EQ(Judge({{"abz"}, {"?abz"}, {"?bz"}, {"ab"}}), "ugiw");
}

TEST(JudgeBurst, FramesMayGoWhenTheStackMovesUnlessTheyComeBack) {
  EXPECT_EQ(Judge({{"abz"}, {"abz"}, {"bz", Event::kMovesStack}, {"bz", Event::kJump}, {"bz"}}),
            "uuuuu");
  EXPECT_EQ(Judge({{"abz"}, {"abz"}, {"bz", Event::kMovesStack}, {"bz", Event::kJump}, {"abz"}}),
            "uuuww");
  EXPECT_EQ(Judge({{"z", Event::kCall},
                   {"xz", Event::kNone, 0, "x"},
                   {"z", Event::kMovesStack, 0, "x"},
                   {"z", Event::kJump}}),
            "cuuu");
}

}  // namespace
}  // namespace vmp::internal
