#include "vm_profiler/publish/code_feed.h"

#include <unistd.h>

#include <atomic>
#include <map>
#include <random>
#include <thread>

#include "codemap/layouts.h"
#include "tests/support/results.h"
#include "tests/support/workloads.h"
#include "vm_profiler/profiler.h"

namespace vmp::test {
namespace {

using internal::Tool;
using testing::ElementsAre;
using testing::Key;
using Published = std::map<Address, Region>;
namespace code_feed = internal::code_feed;

constexpr Address kBase{0x7000'0000'0000 - (1 << 30)};

class RecordingTool final : public Tool {
 public:
  RecordingTool(Published& published, AfterFork after_fork)
      : Tool("the test's tool", after_fork), published_(published) {}

  Status Publish(const Region& code) override {
    for (const auto& [start, other] : published_) EXPECT_FALSE(other.range.Overlaps(code.range));
    published_[code.range.start] = code;
    return code.function.name == "refused" ? InvalidArgument("no reason") : Status();
  }
  void Withdraw(Address start) override { EXPECT_EQ(published_.erase(start), 1); }

 private:
  Published& published_;
};

class CodeFeed : public testing::Test {
 protected:
  void TearDown() override {
    code_feed::Stop("the test's tool");
    // Each of these evicts whatever the test has left in its layer.
    map.Remove(Add(0, 1 << 20)).OrAbort();
    map.Remove(map.AddArena({kBase, 1 << 20}, "", layouts::AtEntry()).value()).OrAbort();
  }

  void Start(Tool::AfterFork after_fork = Tool::AfterFork::kGoesOn) {
    code_feed::Start(std::make_unique<RecordingTool>(published, after_fork)).OrAbort();
  }
  RegionId Add(size_t offset, size_t size, std::string name = "f", UnwindTable rules = {}) {
    return map
        .Add({.range = {kBase + offset, size},
              .function = {std::move(name)},
              .rules = std::move(rules)})
        .value();
  }

  // Makes changes that often evict other regions, and that may find their own region evicted.
  void Churn(uint32_t seed, int changes) {
    std::mt19937 random(seed);
    std::vector<RegionId> ids = {Add(0, 1)};
    for (int i = 0; i < changes; ++i) {
      const RegionId recent = ids[ids.size() - 1 - random() % std::min<size_t>(ids.size(), 20)];
      const size_t offset = random() % 2000;
      if (const auto choice = random() % 4; choice == 0) {
        (void)map.Remove(recent);
      } else if (choice == 1) {
        (void)map.Move(recent, kBase + offset);
      } else {
        ids.push_back(Add(offset, 1 + random() % 100, std::to_string(random())));
      }
    }
  }

  void ExpectSameAsMap() {
    const CodeMap::Reader reader(map);
    for (Address address = kBase; address < kBase + 2200; address = address + 1) {
      const std::optional<CodeLocation> location = reader.Find(address);
      const auto after = published.upper_bound(address);
      const Region* const code = after != published.begin() ? &std::prev(after)->second : nullptr;
      ASSERT_EQ(code != nullptr && code->range.Contains(address), location.has_value());
      if (!location) continue;
      ASSERT_EQ(code->range, map.RangeOf(location->region));
      const auto description = map.Describe(*location);
      ASSERT_TRUE(description && description->frames[0].function == code->function);
    }
  }

  CodeMap& map = ProcessCodeMap();
  Published published;
};

TEST_F(CodeFeed, AToolHasWhatTheMapHasAfterEachChange) {
  Churn(0, 50);
  Start();
  for (uint32_t seed = 1; seed < 60; ++seed) {
    Churn(seed, 10);
    ExpectSameAsMap();
  }
  EXPECT_GT(published.size(), 3);
}

TEST_F(CodeFeed, ThreadsMayChangeTheSameCodeWhileAToolStarts) {
  for (uint32_t round = 0; round < 20; ++round) {
    {
      const std::jthread first([&] { Churn(2 * round, 300); });
      const std::jthread second([&] { Churn(2 * round + 1, 300); });
      Start();
    }
    ExpectSameAsMap();
    code_feed::Stop("the test's tool");
    published.clear();
  }
}

TEST_F(CodeFeed, BytecodeIsLeftOutAndAStoppedToolHearsNothing) {
  Start();
  Add(0, 16);
  ASSERT_THAT(map.Add({.range = {kBase + 16, 16}, .tier = Tier::kInterpreted}), IsOk());
  code_feed::Stop("the test's tool");
  Add(32, 16);
  EXPECT_THAT(published, ElementsAre(Key(kBase)));
}

TEST_F(CodeFeed, CodeAppearsAtItsAliasToo) {
  const RegionId earlier = Add(0, 16);
  const RegionId alias = map.AddAlias({kBase + 4096, 1024}, kBase).value();
  Start();
  Add(16, 16);
  EXPECT_THAT(published,
              ElementsAre(Key(kBase), Key(kBase + 16), Key(kBase + 4096), Key(kBase + 4112)));
  map.Remove(earlier).OrAbort();
  EXPECT_THAT(published, ElementsAre(Key(kBase + 16), Key(kBase + 4112)));
  map.Remove(alias).OrAbort();
  EXPECT_THAT(published, ElementsAre(Key(kBase + 16)));
}

TEST_F(CodeFeed, AnArenasRuleFillsTheGapsInARegion) {
  Start();
  Add(0, 16, "f", UnwindTableBuilder().Add(CodeOffset{4}, layouts::AtEntry()).Build().value());
  const RegionId arena = map.AddArena({kBase, 4096}, "arena", layouts::FramePointerBody()).value();
  EXPECT_EQ(published.at(kBase).rules.RuleAt(CodeOffset{3}), layouts::FramePointerBody());
  EXPECT_EQ(published.at(kBase).rules.RuleAt(CodeOffset{4}), layouts::AtEntry());
  map.Remove(arena).OrAbort();
  EXPECT_EQ(published.at(kBase).rules.RuleAt(CodeOffset{3}), std::nullopt);
}

TEST_F(CodeFeed, OnlyTheFirstFailureIsPrinted) {
  Start();
  testing::internal::CaptureStderr();
  Add(0, 16, "refused");
  Add(16, 16, "refused");
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "vm_profiler: the test's tool is incomplete for 'refused', and perhaps for later code: "
            "no reason\n");
}

// Its Publish stalls until it is released.
class StallingTool final : public Tool {
 public:
  StallingTool() : Tool("the stalling tool", AfterFork::kGoesOn) {}

  Status Publish(const Region& /*code*/) override {
    has_stalled = true;
    while (!is_released) usleep(1000);  // This is a point at which a thread can be cancelled.
    return {};
  }

  static inline std::atomic<bool> has_stalled = false;
  static inline std::atomic<bool> is_released = false;
};

TEST_F(CodeFeed, AForkOrACancellationAmidAChangeHarmsNoOtherTool) {
  Start();
  code_feed::Start(std::make_unique<StallingTool>()).OrAbort();
  std::thread changing([this] { Add(0, 16); });
  while (!StallingTool::has_stalled) std::this_thread::yield();
  pthread_cancel(changing.native_handle());
  testing::internal::CaptureStderr();
  const int status = RunInChild([this] {
    Add(16, 16);
    return static_cast<int>(published.size());
  });
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::ContainsRegex("the stalling tool .* as this process was forked"));
  EXPECT_EQ(WEXITSTATUS(status), 2);
  StallingTool::is_released = true;
  changing.join();
  code_feed::Stop("the stalling tool");
}

TEST_F(CodeFeed, AToolThatWritesAFileStopsInAForkedChild) {
  const auto count_in_child = [this] {
    return WEXITSTATUS(RunInChild([this] {
      Add(0, 16);
      return static_cast<int>(published.size());
    }));
  };
  Start(Tool::AfterFork::kStops);
  EXPECT_EQ(count_in_child(), 0);
  code_feed::Stop("the test's tool");
  Start(Tool::AfterFork::kGoesOn);
  EXPECT_EQ(count_in_child(), 1);
}

}  // namespace
}  // namespace vmp::test
