// The pipeline's seams: any target, any source, and nobody waits while a file is parsed.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <latch>
#include <thread>

#include "codemap/internal/registry.h"
#include "tests/support/profile_queries.h"
#include "tests/support/results.h"
#include "tests/support/table_source.h"
#include "tests/support/workloads.h"
#include "vm_profiler/session/current_session.h"
#include "vm_profiler/target/local_target.h"
#include "vm_profiler/target/remote_target.h"

namespace vmp::internal {
namespace {

using namespace std::chrono_literals;
using test::RunInChild;
using test::TallyOf;

// Has one thread, whose samples are the copies that the test delivers.
class CopySource final : public SampleSource {
 public:
  void Connect(SampleSink& new_sink, const ProfilerOptions& /*options*/) override {
    sink = &new_sink;
    queue_ = &sink->AddThread({.name = "copied"});
  }
  Result<Clock> Resume() override { return Clock::kTaskClock; }
  void Pause() override {}
  void ReportFailures() override {}
  void Disconnect() override { sink->RemoveThread(*queue_); }

  void Deliver(const CodeMap& map, const StackCopy& copy) {
    const CodeMap::Reader code(map);
    SuspendedWalk rest = SuspendAtLeaf(code, copy);
    queue_->CountInterrupt();
    ASSERT_TRUE(queue_->ring().Push({MonotonicTime(), 1ms}, {}, nullptr, &rest, &copy));
  }

  SampleSink* sink = nullptr;

 private:
  SampleQueue* queue_ = nullptr;
};

// Stands for a file that takes for ever to parse.
class Gate {
 public:
  void Pass() {
    if (!was_reached_.exchange(true)) reached_.count_down();
    opened_.wait();
  }
  bool was_reached() const { return was_reached_; }
  void WaitUntilReached() { reached_.wait(); }

  // Returns whether `work` ends while the gate is shut, and then opens it.
  bool DoesNotHoldUp(const std::function<void()>& work) {
    std::future<void> done = std::async(std::launch::async, work);
    const bool has_ended = done.wait_for(20s) == std::future_status::ready;
    opened_.count_down();
    return has_ended;
  }

 private:
  std::atomic<bool> was_reached_ = false;
  std::latch reached_{1};
  std::latch opened_{1};
};

TEST(Session, NobodyWaitsWhileRulesAreImported) {
  static Gate gate;
  struct SlowSource : test::TableSource {
    using TableSource::TableSource;
    RulePart ImportPartAround(CodeOffset offset) const override {
      gate.Pass();
      return TableSource::ImportPartAround(offset);
    }
  };
  const RegionId slow = CodeMapAccess::Of(ProcessCodeMap())
                            .AddPending(Layer::kRegion, {{Address::Of(&test::SpinA), 128}},
                                        std::make_shared<SlowSource>(UnwindTable()))
                            .value();
  const Profile profile = test::ProfileOf({}, [] {
    while (!gate.was_reached()) test::SpinA(5);
    EXPECT_TRUE(gate.DoesNotHoldUp([] {
      RegisterThisThread("late").OrAbort();
      AddMarker({.name = "marker", .with_stack = true});
      SetCounter("counter", 1);
      ProcessCodeMap().Remove(ProcessCodeMap().Add({{Address(0x1000), 16}}).value()).OrAbort();
      EXPECT_EQ(RunInChild([] { return 0; }), 0);
      UnregisterThisThread();
    }));
  });
  ProcessCodeMap().Remove(slow).OrAbort();
  EXPECT_TRUE(profile.counters.contains("counter"));
  EXPECT_THAT(profile.threads,
              testing::Contains(testing::Field(&Profile::Thread::markers, testing::SizeIs(1))));
}

// Once `is_slow` is set, it claims to have a new library, and then stalls in opening it.
class SlowTarget final : public Target {
 public:
  ProcessId id() const override { return process_.id(); }
  std::string ProgramName() const override { return "slow"; }
  std::vector<ThreadId> ListThreads() const override { return {}; }
  ListingScope listing_scope() const override { return process_.listing_scope(); }
  void ForEachMapping(const std::function<bool(const MappedRange&)>& /*visit*/) const override {}
  bool Read(Address from, std::span<uint8_t> to) const override { return process_.Read(from, to); }
  LoaderCounts CountLoads() override { return is_slow ? LoaderCounts() : process_.CountLoads(); }
  ImageList ListImages() override {
    ImageList list = process_.ListImages();
    if (is_slow) {
      ++list.counts.loads;
      list.images.back().build_id.push_back(1);
    }
    return list;
  }
  void FindFile(LoadedImage& image) override {
    if (is_slow) gate.Pass();
    process_.FindFile(image);
  }
  std::vector<uint8_t> CopyFromImage(const LoadedImage& image, AddressRange range) override {
    return process_.CopyFromImage(image, range);
  }

  std::atomic<bool> is_slow = false;
  Gate gate;

 private:
  LocalTarget process_;
};

TEST(Session, NobodyWaitsWhileASnapshotReadsANewLibrary) {
  SlowTarget target;
  CodeMap map;
  Discovery discovery(target, map);
  CopySource source;
  CurrentSession profiler(discovery, source);
  ASSERT_THAT(profiler.Start({}), IsOk());
  target.is_slow = true;
  std::jthread snapshot([&] { EXPECT_THAT(profiler.TakeWindow(/*stop=*/false), IsOk()); });
  target.gate.WaitUntilReached();
  EXPECT_TRUE(target.gate.DoesNotHoldUp([&] {
    source.sink->RemoveThread(source.sink->AddThread({.name = "late"}));
    profiler.AddMarker({.name = "late"}, {.name = "marker"}, {});
    profiler.SetCounter("counter", 1, CounterUnit::kNumber);
    // The child must not be left waiting for the thread that it does not have.
    EXPECT_EQ(RunInChild([&] {
                target.is_slow = false;
                discovery.Refresh(discovery.TakeLook().images, /*read_listings=*/false);
                return 0;
              }),
              0);
  }));
  snapshot.join();
  EXPECT_TRUE(profiler.TakeWindow(/*stop=*/true)->counters.contains("counter"));
}

// A child process that has loaded a library which this one lacks, and has stopped inside qsort.
class StoppedChild {
 public:
  StoppedChild() {
    EXPECT_EQ(pipe(pipe_.data()), 0);
    pid_ = fork();
    if (pid_ == 0) RunChild();
    EXPECT_EQ(read(pipe_[0], &registers, sizeof registers), sizeof registers);
  }
  StoppedChild(const StoppedChild&) = delete;
  StoppedChild& operator=(const StoppedChild&) = delete;
  ~StoppedChild() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    for (const int end : pipe_) close(end);
  }

  ProcessId id() const { return static_cast<ProcessId>(pid_); }

  Registers registers;

 private:
  static void ReportAndStop(int /*signal*/, siginfo_t* /*info*/, void* ucontext) {
    const Registers interrupted = ContextFromSignal(ucontext).registers;
    if (write(pipe_[1], &interrupted, sizeof interrupted) > 0) pause();
    _exit(1);
  }

  [[noreturn]] static void RunChild() {
    struct sigaction action{};
    action.sa_sigaction = ReportAndStop;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGUSR1, &action, nullptr);
    dlopen("tests/support/plugin_gcc_bfd.so", RTLD_NOW);
    test::Recurse(2, [] {
      std::array numbers = {2, 1};
      qsort(numbers.data(), numbers.size(), sizeof(int),
            [](const void*, const void*) { return raise(SIGUSR1); });
    });
    _exit(1);
  }

  static inline std::array<int, 2> pipe_{};
  pid_t pid_ = 0;
};

TEST(Session, ProfilesAnotherProcessFromCopiesOfItsStack) {
  const StoppedChild child;
  internal::MappedFiles files;
  RemoteTarget target(child.id(), files);
  target.ReadMappings();
  EXPECT_THAT(target.ListThreads(), testing::ElementsAre(static_cast<ThreadId>(child.id())));
  EXPECT_THAT(target.ListImages().images,
              testing::Contains(testing::Field(&LoadedImage::path, testing::HasSubstr("plugin"))));

  CodeMap map;
  Discovery discovery(target, map);
  CopySource source;
  discovery.modules().Refresh();
  const std::unique_ptr<Session> session = Session::Create(discovery, source, {}).value();
  ASSERT_THAT(session->Begin(), IsOk());
  const Address start = child.registers.sp();
  std::vector<uint8_t> stack(ThisThreadStacks().own.bounds.end() - start);
  ASSERT_TRUE(target.Read(start, stack));
  source.Deliver(map, {child.registers, start, stack});
  source.Deliver(map, {child.registers, start, std::span(stack).first(256)});
  session->End();

  std::list<Profile> window;
  session->TakeLastWindow(discovery.TakeLook(), window);
  const Profile profile = NameNativeCode(window.front());
  EXPECT_EQ(profile.process_id, Raw(child.id()));
  EXPECT_EQ(TallyOf(profile, {";main;", "Recurse(", "qsort", "raise"}).complete, 1);
  EXPECT_EQ(TallyOf(profile, {";[stack copy ended];", "raise"}).samples, 1);
}

TEST(LockOrder, TakingAnEarlierRankOrTheLoadersLockIsCaught) {
  static std::vector<LockRank> wanted_ranks;
  const LockOrderHandler usual = SetLockOrderHandler(
      [](LockRank /*held*/, LockRank wanted) { wanted_ranks.push_back(wanted); });
  EXPECT_NE(usual, nullptr) << "every test must check the order";
  QuickMutex earlier(LockRank::kCollector);
  QuickMutex later(LockRank::kModules);
  const auto take_both = [](QuickMutex& first, QuickMutex& second) {
    const std::lock_guard outer(first);
    const std::lock_guard inner(second);
  };
  take_both(earlier, later);
  EXPECT_THAT(wanted_ranks, testing::IsEmpty());
  take_both(later, earlier);
  EXPECT_THAT(wanted_ranks, testing::ElementsAre(LockRank::kCollector));

  later.lock();
  LocalTarget().CountLoads();
  later.unlock();
  EXPECT_THAT(wanted_ranks, testing::SizeIs(2));
  SetLockOrderHandler(usual);
}

}  // namespace
}  // namespace vmp::internal
