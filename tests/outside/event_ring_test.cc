#include "vm_profiler/channel/event_ring.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <csignal>
#include <list>
#include <set>
#include <thread>

#include "tests/support/workloads.h"

namespace vmp::cli {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

class Ring : public testing::Test {
 protected:
  Ring() { ring.Open(); }

  bool Send(std::string_view event) {
    EventRing::Writer writer(ring, ThisThreadId());
    writer.Write(event);
    return writer.Finish();
  }

  std::vector<std::string> Drain(bool hold_back = false) {
    std::vector<std::string> events;
    reader.Drain(hold_back, [&events](std::string event) { events.push_back(std::move(event)); });
    return events;
  }

  // It is never unmapped, since the thread that opened it has it on a list for the kernel.
  EventRing& ring = *new (mmap(nullptr, sizeof(EventRing), PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_ANONYMOUS, -1, 0)) EventRing;
  EventRing::Reader reader{ring};
};

TEST_F(Ring, EventsOfAnySizeArriveWholeFromManyWriters) {
  constexpr int kWriters = 8;
  constexpr size_t kEvents = 300;
  const auto size_of = [](size_t index) {
    return index % 100 == 0 ? 1'500'000 + index : 1 + index * 37;
  };
  std::vector<std::jthread> writers;
  writers.reserve(kWriters);
  for (char letter = 'a'; letter < 'a' + kWriters; ++letter) {
    writers.emplace_back([&, letter] {
      for (size_t i = 0; i < kEvents; ++i) EXPECT_TRUE(Send(std::string(size_of(i), letter)));
    });
  }
  std::set<std::pair<char, size_t>> seen;
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (seen.size() < kWriters * kEvents && std::chrono::steady_clock::now() < deadline) {
    reader.Sleep(1ms);
    for (const std::string& event : Drain()) {
      ASSERT_EQ(event.find_first_not_of(event[0]), std::string::npos);
      ASSERT_TRUE(seen.emplace(event[0], event.size()).second);
    }
  }
  for (size_t i = 0; i < kEvents; ++i) EXPECT_TRUE(seen.contains({'h', size_of(i)}));
  EXPECT_EQ(seen.size(), kWriters * kEvents);
}

TEST_F(Ring, AWriterThatIsKilledLeavesNoHalfEventAndKeepsNoLane) {
  for (int round = 0; round < 20; ++round) {
    test::RunInChild([this] {
      EventRing::Writer writer(ring, ThisThreadId());
      writer.Write("half");
      return raise(SIGKILL);
    });
    reader.FreeLanesOfDeadWriters([](ThreadId) { return true; });
  }
  EXPECT_TRUE(Send("whole"));
  EXPECT_THAT(Drain(), ElementsAre("whole"));
}

TEST_F(Ring, AWriterGivesUpOnAReaderThatHasStalledAndOnlyOnce) {
  EXPECT_FALSE(Send(std::string(size_t{1} << 20, 'x')));
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < 20; ++i) Send(std::string(size_t{1} << 20, 'x'));
  EXPECT_LT(std::chrono::steady_clock::now() - start, 10s);
  EXPECT_THAT(Drain(), IsEmpty());
  EXPECT_TRUE(Send("after"));
  EXPECT_THAT(Drain(), ElementsAre("after"));
}

TEST_F(Ring, LanesThatAreNeverReleasedHoldUpOnlyOneEvent) {
  std::list<EventRing::Writer> stuck;
  for (int i = 0; i < 6; ++i) stuck.emplace_back(ring, ThisThreadId());
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < 100; ++i) EXPECT_FALSE(Send("late"));
  EXPECT_LT(std::chrono::steady_clock::now() - start, 50s);
  stuck.clear();
  EXPECT_TRUE(Send("after"));
}

TEST_F(Ring, HoldingBackDelaysNoTimeSample) {
  EXPECT_TRUE(Send("allocation"));
  EventRing::Writer sample(ring, ThisThreadId(), 100);
  sample.Write("sample");
  EXPECT_TRUE(sample.Finish());
  EXPECT_THAT(Drain(/*hold_back=*/true), ElementsAre("sample"));
  EXPECT_THAT(Drain(), ElementsAre("allocation"));
}

TEST_F(Ring, ItClosesWhenItsReaderDies) {
  auto& orphaned = *new (mmap(nullptr, sizeof(EventRing), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0)) EventRing;
  test::RunInChild([&] {
    orphaned.Open();
    return orphaned.is_open() ? raise(SIGKILL) : 1;
  });
  EXPECT_FALSE(orphaned.is_open());
  EXPECT_TRUE(ring.is_open());
}

}  // namespace
}  // namespace vmp::cli
