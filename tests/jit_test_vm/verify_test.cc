// With --full, this takes over two million steps and prints the scores that the docs quote. With
// --short it takes few enough for an emulator.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <sstream>

#include "codemap/layouts.h"
#include "jit_test_vm/jit/emitter.h"
#include "jit_test_vm/runtime/vm.h"
#include "jit_test_vm/verify/script_stack.h"
#include "jit_test_vm/verify/verified_run.h"
#include "tests/jit_test_vm/scripts.h"
#include "tests/support/results.h"

namespace jit_test_vm::test {
namespace {

enum class Length : uint8_t { kShort, kUsual, kFull };
Length length = Length::kUsual;

template <typename Number>
Number ByLength(Number if_short, Number usually, Number if_full) {
  return std::array{if_short, usually, if_full}[vmp::Raw(length)];
}

// Keeps all that the JIT emits, and can damage it.
struct Recorder : CodeObserver {
  struct Emitted {
    vmp::Region region;
    std::vector<SequenceStart> sequences;
    vmp::RegionId id = vmp::RegionId::kNone;
  };

  void OnEmitted(vmp::Region& region, std::span<const SequenceStart> sequences) override {
    if (damage) damage(emitted.size(), region);
    emitted.push_back({region, {sequences.begin(), sequences.end()}});
  }
  void OnRegistered(vmp::RegionId id, size_t size) override {
    if (emitted.empty() || emitted.back().id != vmp::RegionId::kNone) return;  // It is bytecode.
    emitted.back().id = id;
    emitted.back().region.range.size = size;
  }

  std::function<void(size_t index, vmp::Region&)> damage;
  std::vector<Emitted> emitted;
};

VerifiedRun Verified(std::string_view source, VmOptions options, Recorder& recorder,
                     const vmp::VerifyOptions& how = {}) {
  std::ostringstream out;
  options.output = &out;
  options.observer = &recorder;
  VerifiedRun run = RunVerified("t.vm", source, options, how).value();
  EXPECT_EQ(out.str() + (run.script.ok() ? "" : run.script.error().message), Output(source));
  return run;
}

std::set<vmp::CodeOffset> NeverReached(const VerifiedRun& run, vmp::RegionId id) {
  std::set<vmp::CodeOffset> offsets;
  for (const auto& missed :
       std::ranges::find(run.report.coverage, id, &vmp::RegionCoverage::region)->never_reached) {
    offsets.insert(missed.offset);
  }
  return offsets;
}

bool Ran(const VerifiedRun& run, vmp::RegionId id) {
  const auto coverage = std::ranges::find(run.report.coverage, id, &vmp::RegionCoverage::region);
  return coverage != run.report.coverage.end() && coverage->reached_count > 0;
}

// Small, but with eager tiers it runs every stub and nearly every sequence.
constexpr std::string_view kTour = R"(
  fn inc(x) { return x + 1; }
  fn dec(x) { return x - 1; }
  fn wide(a, b, c) { return length(array(b)); }
  fn narrow(f, x) { return wide(f(x), 2); }
  fn loop(f, n) { while n { f(n); n = n - 1; if n == 1 { f = dec; } } return n; }
  fn search(n) { while 1 { if n < 1 { return inc(n); } n = n - 1; } }
  fn generate(n) { yield(n); return 1; }
  narrow(inc, 1, 0); narrow(inc, 1); narrow(inc, 1); narrow(inc, 1, 0); narrow(dec, 1, 0);
  loop(inc, 4);
  search(3);
  let c = coroutine(generate);
  resume(c, 0); resume(c, 0);
  checksum(array(1));
  dec(1); dec(dec);
)";

class Survey {
 public:
  explicit Survey(vmp::VerifyOptions::Unwinder unwinder) : unwinder_(unwinder) {}

  void Add(const std::string& name, std::string_view source, const VmOptions& options,
           uint64_t max_steps) {
    Recorder recorder;
    const auto count_generated = [&](std::span<const vmp::Frame> frames, const vmp::WalkResult&) {
      generated_steps += std::ranges::any_of(recorder.emitted,
                                             [&](const Recorder::Emitted& code) {
                                               return code.id == frames[0].location.region;
                                             })
                             ? 1
                             : 0;
      return "";
    };
    const VerifiedRun run =
        Verified(source, options, recorder,
                 {.unwinder = unwinder_, .max_steps = max_steps, .check_walk = count_generated});
    EXPECT_TRUE(run.report.exact()) << name << '\n' << run.report;
    steps += run.report.steps;
    exact_steps += run.report.exact_steps;
    for (const Recorder::Emitted& code : recorder.emitted) {
      if (Ran(run, code.id)) NoteCoverage(code, NeverReached(run, code.id));
    }
    if (length != Length::kFull && name != "tour") return;
    Recorder unused;
    const vmp::VerifyOptions plain{.unwinder = vmp::VerifyOptions::Unwinder::kFramePointers,
                                   .max_steps = max_steps};
    const vmp::VerifyReport report = Verified(source, options, unused, plain).report;
    frame_pointer_steps += report.steps;
    frame_pointer_exact_steps += report.exact_steps;
  }

  uint64_t steps = 0, exact_steps = 0, generated_steps = 0;
  uint64_t frame_pointer_steps = 0, frame_pointer_exact_steps = 0;
  std::set<Sequence> whole_sequences;
  std::map<std::string, std::set<vmp::CodeOffset>> missed_in_stubs;

 private:
  void NoteCoverage(const Recorder::Emitted& code, const std::set<vmp::CodeOffset>& missed) {
    if (code.region.tier == vmp::Tier::kStub) {
      auto& still_missed =
          missed_in_stubs.try_emplace(code.region.function.name, missed).first->second;
      std::erase_if(still_missed,
                    [&missed](vmp::CodeOffset offset) { return !missed.contains(offset); });
    }
    for (size_t i = 0; i < code.sequences.size(); ++i) {
      const auto end = i + 1 < code.sequences.size()
                           ? code.sequences[i + 1].offset
                           : static_cast<vmp::CodeOffset>(code.region.range.size);
      const auto next_missed = missed.lower_bound(code.sequences[i].offset);
      if (code.sequences[i].offset != end && (next_missed == missed.end() || *next_missed >= end)) {
        whole_sequences.insert(code.sequences[i].kind);
      }
    }
  }

  vmp::VerifyOptions::Unwinder unwinder_;
};

using EachWayToWalk = testing::TestWithParam<vmp::VerifyOptions::Unwinder>;
INSTANTIATE_TEST_SUITE_P(VerifyVm, EachWayToWalk,
                         testing::Values(vmp::VerifyOptions::Unwinder::kRules,
                                         vmp::VerifyOptions::Unwinder::kRulesOnCopy),
                         [](const auto& info) {
                           return info.index == 0 ? "InPlace" : "FromACopy";
                         });

TEST_P(EachWayToWalk, ExactAtEveryInstructionOfEveryKindOfSequence) {
  Survey survey(GetParam());
  const VmOptions& eager = Configurations().at("eager");
  survey.Add("tour", kTour, eager, UINT64_MAX);
  survey.Add("compiled to interpreted",
             "fn cold() {} fn away() { return cold(); } fn hot(n) { if n == 0 { cold(); away(); } }"
             "hot(1); hot(1); hot(1); hot(0);",
             {.calls_before_baseline = 2}, UINT64_MAX);
  survey.Add("tail calls", Examples().at("tail_calls.vm"), eager, 160'000);
  for (const auto& [name, source] : Examples()) {
    const uint64_t steps = ByLength(0U, 20'000U, 100'000U);
    if (steps == 0) break;
    survey.Add(name, source, {}, steps);
    survey.Add(name, source, eager, steps);
  }
  for (unsigned seed = 0; seed < ByLength(2U, 8U, 100U); ++seed) {
    survey.Add("seed " + std::to_string(seed), RandomProgram(seed), RandomOptions(seed),
               UINT64_MAX);
  }

  EXPECT_GE(survey.steps, ByLength(250'000, 400'000, 2'000'000));
  EXPECT_GE(survey.generated_steps, 200'000);
  for (uint8_t kind = 0; kind < vmp::Raw(Sequence::kCount); ++kind) {
    EXPECT_TRUE(survey.whole_sequences.contains(Sequence{kind})) << "sequence " << +kind;
  }
  EXPECT_THAT(survey.missed_in_stubs,
              testing::AllOf(testing::SizeIs(8),
                             testing::Each(testing::Pair(testing::_, testing::IsEmpty()))));
  EXPECT_LT(survey.frame_pointer_exact_steps, survey.frame_pointer_steps);
  std::cout << "rules: exact at " << survey.exact_steps << " of " << survey.steps << ", with "
            << survey.generated_steps << " in generated code"
            << "\nframe pointers: exact at " << survey.frame_pointer_exact_steps << " of "
            << survey.frame_pointer_steps << '\n';
}

void WriteCallers(std::ostream& source, int from, int to) {
  for (const char* way : {"to", "via"}) {
    const std::string name = way + std::to_string(to) + "_from" + std::to_string(from);
    source << "fn " << name << '(' << NameList("p", from) << ") { return " << way << to << '(';
    for (int i = 0; i < to; ++i)
      source << (from > 0 ? "p" : "") << (from > 0 ? i % from : i) << ", ";
    source << "); }\n";
    for (int call = 0; call < 2; ++call) {
      source << "sum = (sum * 3 + " << name << '(' << NameList("1", from) << ")) % 1000003;\n";
    }
  }
}

// Each caller runs in baseline code and then in optimized code. A callee's result depends on every
// argument, and Verified compares it with the interpreter's.
TEST(VerifyVm, TailCallsBetweenAllArgumentCounts) {
  std::ostringstream source;
  for (int to = 0; to <= 16; ++to) {
    source << "fn to" << to << '(' << NameList("p", to) << ") { return 0";
    for (int i = 0; i < to; ++i) source << " - p" << i << " * " << i + 1;
    source << "; }\nlet via" << to << " = to" << to << ";\n";
  }
  source << "let sum = 0;\n";
  for (int from = 0; from <= 16; ++from) {
    for (int to = 0; to <= 16; ++to) {
      // By default, the extremes and the counts next to each other.
      if (length != Length::kFull && from % 16 != 0 && to % 16 != 0 && std::abs(from - to) > 1)
        continue;
      if (length == Length::kShort && (from % 13 > 3 || to % 13 > 3)) continue;
      WriteCallers(source, from, to);
    }
  }
  source << "print(sum);";
  Recorder recorder;
  const VerifiedRun run = Verified(source.str(), Configurations().at("optimized"), recorder);
  EXPECT_THAT(run.script, vmp::IsOk());
  EXPECT_TRUE(run.report.exact()) << run.report;
}

vmp::UnwindTable WithReturnAddressShifted(const vmp::UnwindTable& table, size_t damaged_row) {
  vmp::UnwindTableBuilder builder;
  for (size_t i = 0; i < table.row_count(); ++i) {
    vmp::UnwindRule rule = table.row(i).rule.value_or(vmp::UnwindRule());
    // The builder would refuse a slot at the CFA, so move the CFA along.
    if (i == damaged_row && rule.return_address == vmp::Location::AtCfa(-8)) {
      (rule.cfa.kind == vmp::Cfa::Kind::kLoaded ? rule.cfa.addend : rule.cfa.offset) +=
          vmp::kWordSize;
    } else if (i == damaged_row) {
      rule.return_address.offset += vmp::kWordSize;
    }
    builder.Add(table.row(i).start, rule);
  }
  return builder.Build().value();
}

TEST(VerifyVm, ShiftingTheReturnAddressOfAnyReachedRowNamesThatRow) {
  const VmOptions& options = Configurations().at("eager");
  Recorder intact;
  const VerifiedRun baseline = Verified(kTour, options, intact);
  ASSERT_GT(baseline.jit.deoptimizations, 1);

  // A row is reached if some walk used it. To save time, each run stops a while after that step;
  // not at once, because malloc takes more steps in some runs than in others.
  std::map<std::pair<size_t, size_t>, uint64_t> first_use;
  {
    Recorder recorder;
    uint64_t step = 0;
    std::vector<std::pair<vmp::CodeLocation, uint64_t>> uses;
    uses.reserve(baseline.report.steps * 100);
    const auto note_uses = [&](std::span<const vmp::Frame> frames, const vmp::WalkResult&) {
      ++step;
      for (const vmp::Frame& frame : frames) uses.emplace_back(frame.location, step);
      return "";
    };
    Verified(kTour, options, recorder, {.check_walk = note_uses});
    for (const auto& [location, at_step] : uses) {
      const auto code =
          std::ranges::find(recorder.emitted, location.region, &Recorder::Emitted::id);
      if (code == recorder.emitted.end()) continue;
      size_t row = code->region.rules.row_count() - 1;
      while (code->region.rules.row(row).start > location.offset) --row;
      first_use.try_emplace({code - recorder.emitted.begin(), row}, at_step);
    }
  }
  ASSERT_GT(first_use.size(), 150);

  size_t seen = 0;
  std::erase_if(first_use, [&seen](const auto&) { return seen++ % ByLength(30U, 1U, 1U) != 0; });
  for (const auto& [which, step] : first_use) {
    const auto [code, row] = which;
    Recorder recorder;
    recorder.damage = [code, row](size_t index, vmp::Region& region) {  // NOLINT(*-type-traits)
      if (index == code) region.rules = WithReturnAddressShifted(region.rules, row);
    };
    const vmp::VerifyReport report =
        Verified(kTour, options, recorder, {.max_steps = step + 2000}).report;
    const vmp::UnwindTable& rules = recorder.emitted[code].region.rules;
    const auto end =
        row + 1 < rules.row_count() ? rules.row(row + 1).start : vmp::CodeOffset{UINT32_MAX};
    const auto is_in_row = [&, code = code, row = row](const vmp::Mismatch& mismatch) {
      return mismatch.location.region == recorder.emitted[code].id &&
             rules.row(row).start <= mismatch.location.offset && mismatch.location.offset < end;
    };
    ASSERT_TRUE(!report.exact() && std::ranges::all_of(report.mismatches, is_in_row))
        << recorder.emitted[code].region.function.name << " row " << row << '\n'
        << report;
  }
  std::cout << "named each of " << first_use.size() << " rows\n";
}

TEST(VerifyVm, InferredRulesAreExactAt99Point9Percent) {
  uint64_t steps = 0;
  uint64_t exact_steps = 0;
  std::ostringstream faults;
  const auto add = [&](std::string_view source, VmOptions options, uint64_t max_steps) {
    Recorder recorder;
    options.rules = Rules::kInferred;
    const vmp::VerifyReport report =
        Verified(source, options, recorder, {.max_steps = max_steps}).report;
    steps += report.steps;
    exact_steps += report.exact_steps;
    for (const vmp::Mismatch& it : report.mismatches)
      faults << it.steps << ' ' << it.place << ' ' << it.disassembly << ": " << it.problem << '\n';
    EXPECT_GE(report.exact_steps * 1000, report.steps * 999) << source;
  };
  add(kTour, Configurations().at("eager"), UINT64_MAX);
  for (const char* name : {"tail_calls.vm", "coroutines.vm", "mixed_stack.vm"}) {
    if (length != Length::kShort)
      add(Examples().at(name), Configurations().at("eager"), ByLength(0U, 40'000U, 300'000U));
  }
  for (unsigned seed = 0; seed < ByLength(1U, 6U, 100U); ++seed)
    add(RandomProgram(seed), RandomOptions(seed), UINT64_MAX);
  std::cout << "inferred rules: exact at " << exact_steps << " of " << steps << '\n'
            << faults.str();
}

// The misses are in optimized frames, which have no frame pointer, beneath callees that pop a
// number of arguments which their code does not show. Which of those are wrong rather than marked
// depends on what stale return addresses lie on the stack.
TEST(VerifyVm, WithNoRegionsTracingIsExactAt98Percent) {
  if (length == Length::kShort) GTEST_SKIP() << "tracing at every step is too slow to emulate";
  uint64_t steps = 0;
  uint64_t exact_steps = 0;
  uint64_t wrong_steps = 0;
  std::ostringstream faults;
  const auto add = [&](std::string_view source, VmOptions options, uint64_t max_steps) {
    Recorder recorder;
    options.rules = Rules::kWithheld;
    const vmp::VerifyReport report =
        Verified(source, options, recorder, {.max_steps = max_steps}).report;
    EXPECT_THAT(recorder.emitted, testing::IsEmpty());
    steps += report.steps;
    exact_steps += report.exact_steps;
    for (const vmp::Mismatch& it : report.mismatches) {
      if (it.problem == "wrong return address") wrong_steps += it.steps;
      faults << it.steps << ' ' << it.place << ' ' << it.disassembly << ": " << it.problem << '\n';
    }
  };
  add(kTour, Configurations().at("eager"), UINT64_MAX);
  for (const char* name : {"tail_calls.vm", "coroutines.vm", "mixed_stack.vm"})
    add(Examples().at(name), Configurations().at("eager"), ByLength(0U, 20'000U, 300'000U));
  for (unsigned seed = 0; seed < ByLength(1U, 6U, 100U); ++seed)
    add(RandomProgram(seed), RandomOptions(seed), ByLength(0U, 20'000U, 100'000U));
  EXPECT_GE(exact_steps * 100, steps * 98) << faults.str();
  EXPECT_LT(wrong_steps * 100, steps) << faults.str();
  std::cout << "tracing: exact at " << exact_steps << " of " << steps << ", and wrong at "
            << wrong_steps << '\n';
}

TEST(VerifyVm, WrongScriptFramesAreCaughtThoughReturnAddressesAreRight) {
  const std::map<std::string, std::function<void(vmp::Region&)>> damages = {
      {"shown twice after OSR",
       [](vmp::Region& region) { region.replaces_interpreted_frame = false; }},
      {"lines off by one",
       [](vmp::Region& region) {
         for (auto& row : region.positions) ++row.position.line;
       }},
      {"no inlined frames",
       [](vmp::Region& region) {
         for (auto& row : region.positions) row.inlined_call = vmp::InlinedCallIndex::kNone;
       }},
  };
  for (const auto& [name, damage] : damages) {
    Recorder recorder;
    recorder.damage = [&damage = damage](size_t, vmp::Region& region) { damage(region); };
    const vmp::VerifyReport report = Verified(kTour, Configurations().at("eager"), recorder).report;
    EXPECT_FALSE(report.exact()) << name;
    EXPECT_THAT(report.mismatches, testing::Each(testing::Field(&vmp::Mismatch::problem,
                                                                testing::HasSubstr("script"))))
        << name;
  }
}

TEST(ScriptStack, AllowsOnlyTheOldOrTheNewStack) {
  using Kind = TraceEvent::Kind;
  ScriptStack stack(std::pmr::get_default_resource());
  const auto allows = [&stack](std::vector<ScriptStack::Activation> walked) {
    return stack.Check(walked, false).empty();
  };
  stack.Apply({Kind::kEntered, 1});
  EXPECT_FALSE(allows({{1, 5}, {2, 9}})) << "no call is being made";
  stack.Apply({Kind::kCalling, 5});
  EXPECT_FALSE(allows({{1, 4}}));
  EXPECT_TRUE(allows({{1, 5}}));
  EXPECT_TRUE(allows({{1, 5}, {2, 9}}));
  EXPECT_FALSE(allows({{1, 5}})) << "the callee has been seen";
  EXPECT_NE(stack.Apply({Kind::kEntered, 3}), "") << "it was the wrong callee";
  stack.Apply({Kind::kLeaving});
  EXPECT_TRUE(allows({{1, 5}, {3, 9}}));
  EXPECT_FALSE(allows({}));
}

TEST(VerifyVm, TheGeneratedRulesAreTheNamedLayouts) {
  Recorder recorder;
  Verified("fn f(a) { return g(a, a); } fn g(a, b) {} f(1);", {Tiers::kJit}, recorder);
  const auto rules_of = [&recorder](const std::string& name) {
    vmp::Layout rules;
    for (const Recorder::Emitted& code : recorder.emitted) {
      for (size_t i = 0; code.region.function.name == name && i < code.region.rules.row_count();
           ++i) {
        rules.push_back(code.region.rules.row(i).rule.value_or(vmp::UnwindRule()));
      }
    }
    return rules;
  };
  namespace layouts = vmp::layouts;
  const layouts::LinkRegisters links = Links();
  EXPECT_EQ(rules_of("entry"), layouts::EntryFrame());
  EXPECT_EQ(rules_of("exit"), layouts::ExitFrame(links));
  EXPECT_EQ(rules_of("arguments adaptor"), layouts::ArgumentsAdaptor(links));
  EXPECT_EQ(rules_of("g"), layouts::FramePointerFunction(16));
  vmp::Layout tail_call = layouts::TailCallShuffle(links, 16);
  tail_call.insert(tail_call.begin(), layouts::DroppingAdaptor(links)[0]);
  const vmp::Layout caller = rules_of("f");
  EXPECT_FALSE(std::ranges::search(caller, tail_call).empty());
}

}  // namespace
}  // namespace jit_test_vm::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  using jit_test_vm::test::Length;
  for (const std::string_view argument : std::span(argv, static_cast<size_t>(argc))) {
    if (argument == "--short") jit_test_vm::test::length = Length::kShort;
    if (argument == "--full") jit_test_vm::test::length = Length::kFull;
  }
  return RUN_ALL_TESTS();
}
