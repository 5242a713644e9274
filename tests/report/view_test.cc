#include "vm_profiler/view.h"

#include <sstream>

#include "tests/support/known_profiles.h"
#include "tests/support/results.h"
#include "vm_profiler/profile/function_names.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string Folded(Fixture fixture, const View& view) {
  std::ostringstream out;
  Export(ApplyView(fixture.profile(), view).value(), Format::kFolded, out).OrAbort();
  return out.str();
}

TEST(View, ScriptOnlyChargesTheCallerAndKeepsEveryMarkOfDoubt) {
  Fixture it;
  Profile::Thread& thread = it.AddThread(ThreadId{1}, 0, "main");
  const auto note = [&it](StackIndex caller, const char* text) {
    return it.AddStack(caller, it.AddNote(text));
  };
  const StackIndex main = it.Push(StackIndex::kNone, Tier::kNative, {{{"main"}}});
  const StackIndex f =
      it.Push(it.Push(main, Tier::kStub, {{{"entry"}}}), Tier::kBaseline, {{{"f"}}});
  const StackIndex write = it.Push(f, Tier::kNative, {{{"write"}}});
  it.Sample(thread, write, 1);
  it.Sample(thread, note(write, "kernel"), 2);
  it.Sample(thread, it.Push(note(f, "gap"), Tier::kNative, {{{"driver"}}}), 4);
  it.Sample(thread, it.Push(note(StackIndex::kNone, "too deep"), Tier::kBaseline, {{{"f"}}}), 8);
  it.Sample(thread, main, 16);
  it.Sample(thread, note(StackIndex::kNone, "kernel"), 32);
  EXPECT_EQ(Folded(it, {.script_only = true}),
            "[kernel] 32\n[no script frame] 16\n[too deep];f [baseline] 8\nf [baseline] 3\nf "
            "[baseline];[gap] 4\n");
}

TEST(View, MergedTiersKeepTheirSplit) {
  const View view{.script_only = true, .merge_tiers = true, .thread = "main"};
  EXPECT_EQ(Folded(Known(), view),
            "run [script];sum [script];[baseline] 6\nrun [script];sum [script];[optimized] 4\n"
            "run [script];sum [script];square [script];[optimized] 20\n");
  EXPECT_THAT(Summarize(ApplyView(Known().profile(), view).value()),
              HasSubstr("sum  (app.js:4)  baseline 60.0%, optimized 40.0%\n"));
}

TEST(View, AFocusBeginsAtTheOutermostCallEvenIfThatWasInlined) {
  EXPECT_EQ(Folded(Known(), {.function = "sum"}),
            "sum [baseline] 6\nsum [optimized] 4\nsum [optimized];square [inlined] 20\n");
  EXPECT_EQ(Folded(Known(), {.function = "square:1"}), "square [optimized] 20\n");

  Fixture it;
  const StackIndex outer =
      it.Push(StackIndex::kNone, Tier::kNative, {{{"int a::B<int>::f(int)"}}, {{"g"}}});
  it.Sample(it.AddThread(ThreadId{1}, 0, ""), it.Push(outer, Tier::kNative, {{{"g"}}}), 1);
  EXPECT_EQ(Folded(it, {.function = "g"}), "g;g 1\n");
  EXPECT_EQ(Folded(it, {.function = "B::f"}), "int a::B<int>::f(int);g [inlined];g 1\n");
}

TEST(View, ThreadsProcessesLabelsAndTimeSelectSamples) {
  EXPECT_EQ(Folded(Known(), {.thread = "101"}), "compile;emit [inlined] 10\n");
  EXPECT_EQ(Folded(Known(), {.process = "toy"}), Folded(Known(), {}));
  EXPECT_EQ(Folded(Known(), {.function = "sum", .labels = {{"isolate", "a"}}}),
            "sum [baseline] 6\nsum [optimized] 4\n");
  EXPECT_EQ(Folded(Known(), {.function = "sum", .from = 4ms, .to = 7ms}),
            "sum [baseline] 2\nsum [optimized] 1\n");

  const Profile cut =
      ApplyView(Known().profile(), {.thread = "helper", .from = 4ms, .to = 7ms}).value();
  EXPECT_EQ(cut.duration, 3ms);
  EXPECT_EQ(cut.threads.at(0).samples.at(0).time, 0ms);
  EXPECT_EQ(cut.functions.size(), 2);
  EXPECT_THAT(cut.script_sources, testing::IsEmpty());
}

TEST(View, ABlockThatIsFreedAfterTheStretchIsLiveInIt) {
  const Profile cut = ApplyView(WithAllocations().profile(), {.from = 2ms, .to = 5ms}).value();
  EXPECT_THAT(Summarize(cut), HasSubstr("8.0 KiB allocated, 12.0 KiB live"));
}

TEST(View, WhatIsNotThereIsAnErrorThatSaysWhatIs) {
  const Profile known = Known().profile();
  EXPECT_THAT(ApplyView(known, {.function = "SQ"}),
              FailsWith("named 'SQ'; the profile has square"));
  EXPECT_THAT(ApplyView(known, {.thread = "x"}), FailsWith("has helper (101), main (100)"));
  EXPECT_THAT(ApplyView(known, {.process = "x"}), FailsWith("has toy (100)"));
  EXPECT_THAT(ApplyView(known, {.labels = {{"isolate", "c"}}}), FailsWith("isolate=a, isolate=b"));
  EXPECT_THAT(ApplyView(known, {.thread = "helper", .from = 20ms}), FailsWith("no sample is in"));
  EXPECT_THAT(ApplyView(known, {.from = 1s}), FailsWith("ends at 100 ms"));
  EXPECT_THAT(ApplyView(known, {.from = 2ms, .to = 1ms}), FailsWith("end after that"));
  EXPECT_THAT(ApplyView(Fixture().profile(), {.script_only = true}), FailsWith("no script frames"));
}

TEST(ShortName, IsTheFunctionAndNeverItsReturnTypeOrClass) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"std::vector<int, std::allocator<int> > a::B<int>::f(int) const", "a::B::f"},
      {"v8::internal::Handle<v8::Object> v8::(anonymous namespace)::Invoke(v8::Isolate*)",
       "v8::Invoke"},
      {"unsigned long const* f<((1)>(2))>(void (*)(int))", "f"},
      {"a::B::operator()(int) const &", "a::B::operator()"},
      {"bool a::operator< <int>(T, T)", "a::operator<"},
      {"std::ostream& std::operator<< <char>(std::ostream&)", "std::operator<<"},
      {"operator new[](unsigned long)", "operator new[]"},
      {"a::B::operator bool() const", "a::B::operator bool"},
      {"a::f(int) const::{lambda(int)#1}::operator()(int) const", "a::f::{lambda}::operator()"},
      {"decltype (a->b) a::g[abi:cxx11]<int>(int)", "a::g"},
      {"a::B::~B()", "a::B::~B"},
      {"<alloc::vec::Vec<T> as core::ops::Drop>::drop", "alloc::vec::Vec::drop"},
      {"main::run::{{closure}}", "main::run::{{closure}}"},
      {"net/http.(*conn).serve", "net/http.(*conn).serve"},
      {"GC Thread", "GC Thread"},
      {"(anonymous)", "(anonymous)"}};
  for (const auto& [whole, wanted] : cases) EXPECT_EQ(internal::ShortName({whole}), wanted);
}

TEST(ShortName, TheSummaryCutsTheScopesOfALongName) {
  Fixture it;
  const std::string name = "std::string " + std::string(80, 's') + "::Table<int>::Grow(int)";
  it.Sample(it.AddThread(ThreadId{1}, 0, ""), it.Push(StackIndex::kNone, Tier::kNative, {{{name}}}),
            1);
  EXPECT_THAT(Summarize(it.profile()),
              testing::AllOf(HasSubstr("%  Table::Grow\n"), Not(HasSubstr("sss"))));
}

}  // namespace
}  // namespace vmp::test
