#include <pthread.h>

#include <atomic>
#include <csignal>
#include <latch>
#include <random>
#include <thread>

#include "codemap/code_map.h"
#include "codemap/layouts.h"
#include "tests/support/results.h"
#include "tests/support/workloads.h"

namespace vmp {
namespace {

constexpr Address kStable(0x100000);
constexpr Address kReplaced(0x200000);
constexpr Address kChurn(0x100100);

Region RegionAt(Address start, size_t size, int32_t popped) {
  return {{start, size},
          {"f"},
          Tier::kBaseline,
          UnwindTableBuilder().Add(CodeOffset{0}, layouts::AtEntry(popped)).Build().value()};
}

// One address keeps its region, and another always has one of two, while others come and go.
class Scene {
 public:
  Scene() : stable_(map.Add(RegionAt(kStable, 0x100, 0)).value()) { Replace(0); }

  void Write(unsigned seed, const auto& go_on) {
    std::mt19937 random(seed);
    const auto anywhere = [&random] { return kChurn + random() % 0x10000; };
    for (int step = 0; go_on(step); ++step) {
      Replace(step);
      const RegionId id = map.Add(RegionAt(anywhere(), 1 + random() % 64, 24)).value();
      // Another writer may have evicted it.
      if (step % 2 == 0) (void)map.Move(id, anywhere());
      if (step % 3 == 0) (void)map.Remove(id);
    }
  }

  // Async-signal-safe.
  void Read() {
    const CodeMap::Reader reader(map);
    const std::optional<UnwindRule> rule = reader.RuleAt(kReplaced + 0x10);
    const bool right = reader.Find(kStable + 4) == CodeLocation{stable_, CodeOffset{4}} &&
                       (rule == layouts::AtEntry(8) || rule == layouts::AtEntry(16));
    const std::optional<UnwindRule> churned = reader.RuleAt(kChurn + reads % 0x10000);
    if (!right || (churned && churned != layouts::AtEntry(24))) ++wrong_reads;
    ++reads;
  }

  CodeMap map;
  std::atomic<int> reads{0};
  std::atomic<int> wrong_reads{0};

 private:
  void Replace(int step) {
    map.Add(RegionAt(kReplaced + step % 2 * 8, 0x20, 8 + step % 2 * 8)).value();
  }

  RegionId stable_;
};

TEST(CodeMapConcurrency, ReadersSeeTheOldOrTheNewWhileTwoThreadsWrite) {
  Scene scene;
  {
    const auto read = [&scene](const std::stop_token& stop) {
      while (!stop.stop_requested()) scene.Read();
    };
    const auto write = [&scene](unsigned seed) {
      scene.Write(seed, [&scene](int step) { return step < 5000 || scene.reads < 20'000; });
    };
    const std::array readers = {std::jthread(read), std::jthread(read)};
    const std::array writers = {std::jthread(write, 1), std::jthread(write, 2)};
  }
  EXPECT_EQ(scene.wrong_reads, 0);
}

TEST(CodeMapConcurrency, AKeeperCanDescribeEveryLocationThatWasQueued) {
  Scene scene;
  CodeMap::NameKeeper keeper(scene.map);
  std::mutex mutex;
  std::vector<CodeLocation> queue;
  const std::jthread writer([&scene](const std::stop_token& stop) {
    scene.Write(1, [&stop](int) { return !stop.stop_requested(); });
  });
  const std::jthread producer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const CodeMap::Reader reader(scene.map);
      const CodeLocation location = reader.Find(kReplaced + 0x10).value_or(CodeLocation{});
      std::this_thread::yield();
      const std::lock_guard lock(mutex);
      queue.push_back(location);
    }
  });
  for (int described = 0; described < 500;) {
    keeper.BeginPass();
    std::unique_lock lock(mutex);
    const std::vector<CodeLocation> batch = std::exchange(queue, {});
    lock.unlock();
    for (const CodeLocation location : batch) {
      ASSERT_TRUE(scene.map.Describe(location));
      ++described;
    }
    keeper.EndPass();
  }
}

Scene* signalled_scene = nullptr;

TEST(CodeMapConcurrency, ASignalCanReadInTheMiddleOfAWrite) {
  Scene scene;
  signalled_scene = &scene;
  std::signal(SIGUSR1, [](int) { signalled_scene->Read(); });
  {
    const std::jthread signaller([writer = pthread_self()](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        pthread_kill(writer, SIGUSR1);
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    });
    scene.Write(1, [&scene](int) { return scene.reads < 3000; });
  }
  std::signal(SIGUSR1, SIG_IGN);
  EXPECT_EQ(scene.wrong_reads, 0);
}

TEST(CodeMapConcurrency, AForkedChildCanWriteAndReclaimsPastThreadsThatAreGone) {
  Scene scene;
  std::latch pinned(1);
  const std::jthread other([&](const std::stop_token& stop) {
    const CodeMap::Reader reader(scene.map);
    pinned.count_down();
    scene.Write(1, [&stop](int step) { return step < 20'000 && !stop.stop_requested(); });
    while (!stop.stop_requested()) std::this_thread::yield();
  });
  pinned.wait();
  for (int i = 0; i < 10; ++i) {
    EXPECT_EQ(0, test::RunInChild([&scene] {
                const RegionId id = scene.map.Add(RegionAt(Address(0x900000), 8, 0)).value();
                scene.map.Remove(id).OrAbort();
                return scene.map.Describe({id}) ? 1 : 0;
              }));
  }
}

}  // namespace
}  // namespace vmp
