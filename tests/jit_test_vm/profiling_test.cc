#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <regex>
#include <set>
#include <sstream>
#include <thread>

#include "jit_test_vm/jit/jit.h"
#include "jit_test_vm/runtime/host.h"
#include "tests/jit_test_vm/scripts.h"
#include "tests/support/profile_queries.h"
#include "tests/support/system.h"
#include "vm_profiler/allocations.h"

// Like a graphics driver's code: no unwind data, and junk in every callee-saved register.
// NOLINTNEXTLINE(misc-use-internal-linkage): it is defined in assembly.
jit_test_vm::Value CallWithJunk(
    jit_test_vm::HostCall& call,
    jit_test_vm::Value (*callback)(jit_test_vm::HostCall&)) asm("CallWithJunk");

namespace jit_test_vm::test {
namespace {

using vmp::Profile;
using vmp::test::ProfileOf;
using vmp::test::Tally;
using vmp::test::TallyOf;
using vmp::test::TallyOfWalks;

void ExpectAllComplete(const Profile& profile) {
  const Tally walks = TallyOfWalks(profile);
  EXPECT_EQ(walks.complete, walks.samples);
  EXPECT_EQ(TallyOf(profile, {"[unknown]"}).samples, 0);
}

// Runs it often enough to get samples from even a fast machine's coarsest clock.
Profile ProfileOfScript(std::string_view source, const VmOptions& options = {}, int times = 5) {
  return ProfileOf({.hz = 5000}, [&] {
    for (int i = 0; i < times; ++i)
      EXPECT_THAT(Output(source, options), testing::Not(testing::HasSubstr("t.vm:")));
  });
}

TEST(Profiling, EachExampleGivesOneResultInEveryTierProfiledOrNot) {
  for (const auto& [name, source] : Examples()) {
    const std::string expected = Output(source);
    EXPECT_TRUE(std::regex_match(expected, std::regex("([0-9]+\n)+"))) << name;
    for (const Tiers tiers : {Tiers::kInterpreter, Tiers::kJit, Tiers::kAuto}) {
      SCOPED_TRACE(name + " in tier " + std::to_string(vmp::Raw(tiers)));
      EXPECT_EQ(Output(source, {tiers}), expected);
      ExpectAllComplete(
          ProfileOf({}, [&, &source = source] { EXPECT_EQ(Output(source, {tiers}), expected); }));
    }
  }
}

TEST(Profiling, InlinedFramesHaveTheirOwnLines) {
  const Profile profile = ProfileOfScript(
      "fn inner(n) {\n"
      "  while n > 0 { n = n - 1 + 7 % n * 0; }\n"
      "}\n"
      "fn middle(n) {\n"
      "  inner(n);\n"
      "}\n"
      "fn outer() {\n"
      "  middle(1000);\n"
      "}\n"
      "let call = outer; let i = 0; while i < 10_000 { apply(call); i = i + 1; }");
  ExpectAllComplete(profile);
  const Tally inlined = TallyOf(profile, {";outer [optimized];middle [inlined];inner [inlined];"});
  EXPECT_GT(inlined.weight, 0.5 * TallyOf(profile).weight);
  EXPECT_GT(
      TallyOf(profile, {";(top level):10;", ";outer:8;middle:5;inner:2;"}, /*lines=*/true).weight,
      0.5 * TallyOf(profile).weight);
}

TEST(Profiling, AnActivationAppearsOnceThroughOsrAndDeoptimization) {
  const char* source = R"(
    fn one() { return 1; }
    fn two() { return 2; }
    fn work(f, n) { f(); while n > 0 { n = n - 1; } }
    let i = 0;
    while i < 10 { work(one, 0); i = i + 1; }
    work(two, 10_000_000);)";
  const Profile profile = ProfileOfScript(source, {Tiers::kAuto, 2, 2, 2'000'000});
  ExpectAllComplete(profile);
  EXPECT_GT(TallyOf(profile, {"DeoptimizeHelper", ";work [interpreted];"}).samples, 0);
  EXPECT_GT(TallyOf(profile, {"DeoptimizeHelper", ";entry [stub];work [optimized];"}).samples, 0);
  EXPECT_EQ(TallyOf(profile, {";work [", ";work ["}).samples, 0);
}

TEST(Profiling, CodeThatIsFreedMovedAndReplacedKeepsItsOwnSamples) {
  struct Addresses : CodeObserver {
    void OnEmitted(vmp::Region& region, std::span<const SequenceStart>) override {
      name = region.function.name;
    }
    void OnRegistered(vmp::RegionId id, size_t) override {
      names[vmp::ProcessCodeMap().RangeOf(id).value_or(vmp::AddressRange()).start].insert(name);
    }
    std::string name;
    std::map<vmp::Address, std::set<std::string>> names;
  } addresses;
  const char* source = R"(
    fn a(n) { while n { n = n - 1; } }
    fn b(n, x, y, z) { while n { x = y; n = n - 1; } }
    fn run_a() { apply(a, 200_000); apply(a, 1); apply(a, 200_000); }
    fn run_b() { apply(b, 200_000); apply(b, 1); apply(b, 200_000); }
    fn compact() {} // Compiling this slides the optimized code down over the baseline code.
    let i = 0;
    while i < 300 {
      run_a(); compact(); run_a(); flush_code();
      run_b(); compact(); run_b(); flush_code();
      i = i + 1;
    })";
  const auto vm = Vm::Load("t.vm", source, {.tiers = Tiers::kJit, .observer = &addresses}).value();
  const Profile profile = ProfileOf({.hz = 5000}, [&vm] { vm->Run().OrAbort(); });

  EXPECT_GT(vm->jit().counts().code.freed, 1000);
  EXPECT_GT(vm->jit().counts().code.moved, 100);
  EXPECT_TRUE(std::ranges::any_of(addresses.names, [](const auto& at) {
    return at.second.contains("run_a") && at.second.contains("run_b");
  }));
  ExpectAllComplete(profile);
  for (const std::string name : {"a", "b"}) {
    const Tally all = TallyOf(profile, {';' + name + " ["});
    EXPECT_GT(all.samples, 10);
    EXPECT_EQ(TallyOf(profile, {";run_" + name + " [", ';' + name + " ["}).samples, all.samples);
  }
}

TEST(Profiling, AWalkCrossesFromACoroutineToItsResumer) {
  const Profile profile = ProfileOfScript(Examples().at("coroutines.vm"));
  ExpectAllComplete(profile);
  const Tally all = TallyOf(profile, {";primes ["});
  EXPECT_GT(all.samples, 10);
  EXPECT_EQ(TallyOf(profile, {";main;", ";(top level) [", ";start coroutine [stub];",
                              ";twin_primes [", ";start coroutine [stub];", ";primes ["})
                .samples,
            all.samples);
}

Value ThroughJunk(HostCall& call) {
  return CallWithJunk(
      call, [](HostCall& inner) { return inner.CallBack(*inner.arguments[0].function(), {}); });
}

// A sample that finds no room for a copy of its stack cannot be traced, and has gaps instead.
TEST(Profiling, CodeWithNoUnwindDataIsTracedOrElseIsAGap) {
  const char* source = R"(
    fn spin() { let n = 3_000_000; while n { n = n - 1; } }
    fn inner() { junk(spin); }
    fn outer() { junk(inner); }
    outer(); outer();)";
  for (auto [name, options] : Configurations()) {
    options.host_functions = {{"junk", 1, ThroughJunk}};
    const Profile profile = ProfileOfScript(source, options);
    const Tally all = TallyOf(profile, {";spin ["});
    EXPECT_GT(all.samples, 0) << name;
    const Tally chain = TallyOf(profile, {vmp::test::kRootOfMainThread, ";main;", ";(top level) [",
                                          ";outer [", ";inner [", ";spin ["});
    const Tally with_gaps = TallyOf(profile, {";[gap];", ";inner [", ";[gap];", ";spin ["});
    EXPECT_EQ(chain.samples, all.samples) << name;
    EXPECT_GT(chain.complete, 0) << name;
    EXPECT_EQ(chain.complete + with_gaps.samples, all.samples) << name;
  }
}

// A profile does not say which rule a sample was taken under, so this walks in a handler of its
// own.
struct TailCallWatcher : vmp::InterruptListener {
  void OnInterrupt(const vmp::Context& context, std::chrono::nanoseconds) override {
    if (*looping == Value() || count == samples.size()) return;
    const vmp::CodeMap::Reader code(vmp::ProcessCodeMap());
    Sample& sample = samples[count++];
    sample.walk = vmp::Walk(code, context, stacks, sample.frames);
    const vmp::UnwindRule rule = code.RuleAt(context.registers.pc()).value_or(vmp::UnwindRule());
    sample.mid_shuffle = rule[vmp::cpu::kFramePointer].kind == vmp::Location::Kind::kRegisterValue;
  }

  struct Sample {
    vmp::WalkResult walk;
    std::array<vmp::Frame, 32> frames;
    bool mid_shuffle = false;
  };
  const Value* looping = nullptr;
  const vmp::ThreadStacks& stacks = vmp::ThisThreadStacks();
  std::vector<Sample> samples = std::vector<Sample>(9000);
  std::atomic<size_t> count = 0;
};

TEST(Profiling, NineThousandSamplesOfATailCallLoopHaveNoBrokenStack) {
  const char* source = R"(
    let looping = 0;
    fn narrow(n) { if n < 0 { return 0; } return wide(n - 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11); }
    fn wide(n, a, b, c, d, e, f, g, h, i, j, k) { if n % 4 { return narrow(n); } return narrow(n, k); }
    fn drive(on) { looping = on; narrow(1_000_000); looping = 0; })";
  const auto vm = Vm::Load("t.vm", source, Configurations().at("jit")).value();
  TailCallWatcher watcher;
  watcher.looping = &vm->global(0);
  ProfileOf({}, [&vm] {
    vm->Run("drive", std::array{Value()}).value();
  });  // Compiles it, and finds the native code.

  vmp::ThreadInterrupter interrupter;
  interrupter.RegisterThisThread(watcher).OrAbort();
  interrupter.Start({vmp::Clock::kWall, 10'000}).value();
  while (watcher.count < watcher.samples.size())
    vm->Run("drive", std::array{Value::Integer(1)}).value();
  interrupter.Stop();

  std::set<std::string> stacks;
  for (const TailCallWatcher::Sample& sample : watcher.samples) {
    ASSERT_TRUE(sample.walk.complete);
    std::string stack;
    for (size_t i = sample.walk.frame_count; i-- > 0;) {
      const auto place = vmp::ProcessCodeMap().Describe(sample.frames[i].location);
      if (!place || place->tier != vmp::Tier::kNative)
        stack += (place ? place->frames[0].function.name : "?") + ';';
    }
    stacks.insert(stack);
  }
  EXPECT_THAT(stacks, testing::IsSubsetOf({"entry;drive;", "entry;drive;narrow;",
                                           "entry;drive;wide;", "entry;drive;arguments adaptor;",
                                           "entry;drive;arguments adaptor;narrow;"}));
  EXPECT_GT(std::ranges::count_if(watcher.samples, &TailCallWatcher::Sample::mid_shuffle), 50);
}

TEST(Profiling, StartsAndStopsThousandsOfTimesWhileTheVmMovesBetweenThreads) {
  const char* source = R"(
    fn compare(a) { return length(numbers) - a; }
    fn produce(n) { while 1 { sort(numbers, compare); yield(n); n = n + 1; } }
    let numbers = array(20);
    let producer = coroutine(produce);
    fn next(unused) { return resume(producer, 0); })";
  const auto vm = Vm::Load("t.vm", source).value();
  vm->Run().OrAbort();
  std::mutex vm_lock;
  int64_t calls = 0;
  std::atomic<int> moves = 0;
  const auto use_vm = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::jthread([&] {
        vmp::RegisterThisThread().OrAbort();
        const std::lock_guard lock(vm_lock);
        for (int i = 0; i < 300; ++i) ASSERT_EQ(vm->Run("next")->integer(), calls++);
        ++moves;
      });
    }
  };
  const std::jthread user(use_vm);
  vmp::UnregisterThisThread();

  int64_t in_adaptor = 0;
  int64_t in_exit = 0;
  for (int cycle = 0; cycle < 2000 || in_adaptor < 20 || in_exit < 20 || moves < 20; ++cycle) {
    vmp::StartProfiling({.clock = cycle % 2 == 0 ? vmp::Clock::kCpu : vmp::Clock::kWall,
                         .hz = 10'000,
                         .name_native_code = false})
        .OrAbort();
    std::this_thread::sleep_for(std::chrono::microseconds(cycle % 200));
    const Profile profile = vmp::StopProfiling().value();
    const Tally in_vm = TallyOf(profile, {";start coroutine [stub];"});
    ASSERT_EQ(in_vm.complete, in_vm.samples);
    ASSERT_EQ(
        TallyOf(profile, {vmp::test::kLibraryAtRootOfThread, ";start coroutine [stub];"}).samples,
        in_vm.samples);
    in_adaptor += TallyOf(profile, {";arguments adaptor [stub];"}).samples;
    in_exit += TallyOf(profile, {";exit [stub];"}).samples;
  }
}

TEST(Profiling, ArraysAreFollowedThroughCollectionsInEveryTier) {
  const std::string source = R"(let list = 0;
    fn step() {
      array(100);
      let link = array(1); set(link, 0, list); list = link;
    }
    let i = 0; while i < 3000 { step(); i = i + 1; } gc();)";
  for (const auto& [name, options] : Configurations()) {
    const auto vm = Vm::Load("t.vm", source, options).value();
    const Profile profile = ProfileOf({.name_native_code = false}, [&vm] {
      vmp::StartAllocationSampling({.interval = 1, .native = false}).OrAbort();
      vm->Run().OrAbort();
    });
    std::map<std::string, int> live;
    for (const Profile::Allocation& block : profile.threads[0].allocations) {
      ASSERT_TRUE(block.complete);
      const std::string stack = vmp::test::StackText(profile, block.stack, /*lines=*/true);
      live[stack.substr(stack.rfind(';', stack.size() - 2))] += block.freed_at ? 0 : 1;
    }
    // A stale word on the stack may keep the odd dead array.
    EXPECT_THAT(live, testing::ElementsAre(testing::Pair(";step:3;", testing::Lt(5)),
                                           testing::Pair(";step:4;", 3000)))
        << name;
    EXPECT_GE(std::ranges::count(profile.threads[0].markers, "Collect", &Profile::Marker::name), 2);
  }
}

}  // namespace
}  // namespace jit_test_vm::test
