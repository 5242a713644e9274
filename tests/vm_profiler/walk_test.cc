// The walker on real threads, with nothing linked but the walker.
#include "vm_profiler/walk.h"

#include <execinfo.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <semaphore.h>
#include <ucontext.h>

#include <csignal>
#include <thread>

#include "tests/support/workloads.h"
#include "vm_profiler/native_modules.h"

namespace vmp {
namespace {

class RealStacks : public testing::Test {
 protected:
  using Handler = std::function<void(const Context&)>;

  static void Handle(int signal, Handler handler, int flags = 0) {
    static std::array<Handler, NSIG> handlers;
    handlers.at(static_cast<size_t>(signal)) = std::move(handler);
    struct sigaction action{};
    action.sa_sigaction = [](int number, siginfo_t*, void* ucontext) {
      handlers[static_cast<size_t>(number)](ContextFromSignal(ucontext));
    };
    action.sa_flags = SA_SIGINFO | flags;
    sigaction(signal, &action, nullptr);
  }

  void UseSignalStack() {
    const stack_t stack{.ss_sp = signal_stack.data(), .ss_size = signal_stack.size()};
    ASSERT_EQ(sigaltstack(&stack, nullptr), 0);
  }
  void TearDown() override {
    const stack_t none{.ss_flags = SS_DISABLE};
    sigaltstack(&none, nullptr);
  }

  void WalkFrom(const Context& context, const ThreadStacks& stacks) {
    walk = Walk(CodeMap::Reader(map), context, stacks, frames);
  }

  // Not inlined, so that the first address from libgcc is known to be this function's own.
  [[gnu::noinline]] void AskLibgcc() {
    std::array<void*, 256> addresses{};
    const int count = backtrace(addresses.data(), addresses.size());
    from_libgcc.clear();
    for (int i = 2; i < count; ++i)
      from_libgcc.push_back(Address::Of(addresses[static_cast<size_t>(i)]));
  }

  void ExpectWalkEndsLikeLibgccs() const {
    EXPECT_TRUE(walk.complete) << ToString(walk.end);
    ASSERT_GT(walk.frame_count, from_libgcc.size());
    ASSERT_GE(from_libgcc.size(), 10);
    for (size_t i = 0; i < from_libgcc.size(); ++i) {
      EXPECT_EQ(frames[walk.frame_count - from_libgcc.size() + i].address, from_libgcc[i]) << i;
    }
  }

  CodeMap map;
  NativeModules modules{map};
  std::vector<Frame> frames = std::vector<Frame>(kDefaultMaxDepth);
  WalkResult walk;
  std::vector<Address> from_libgcc;
  std::vector<uint8_t> signal_stack = std::vector<uint8_t>(size_t{1} << 18);
};

TEST_F(RealStacks, WalksAStoppedThreadFromAnother) {
  sem_t stopped;
  sem_t released;
  sem_init(&stopped, 0, 0);
  sem_init(&released, 0, 0);
  Context context;
  Handle(SIGUSR1, [&](const Context& interrupted) {
    context = interrupted;
    sem_post(&stopped);
    sem_wait(&released);
  });
  std::atomic<const ThreadStacks*> stacks = nullptr;
  std::jthread thread([&](const std::stop_token& stop) {
    test::Recurse(20, [&] {
      AskLibgcc();
      stacks = &ThisThreadStacks();
      while (!stop.stop_requested()) test::ReadClockInVdso(1);
    });
  });
  while (stacks == nullptr) std::this_thread::yield();
  for (int i = 0; i < 100 && !HasFailure(); ++i) {
    pthread_kill(thread.native_handle(), SIGUSR1);
    sem_wait(&stopped);
    WalkFrom(context, *stacks);
    sem_post(&released);
    ExpectWalkEndsLikeLibgccs();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

TEST_F(RealStacks, StepsThroughASignalTrampolineOnEitherStack) {
  UseSignalStack();
  const ThreadStacks& stacks = ThisThreadStacks();
  for (const int flags : {0, SA_ONSTACK}) {
    Handle(SIGUSR2, [&](const Context& context) { WalkFrom(context, stacks); }, SA_ONSTACK);
    Handle(
        SIGUSR1,
        [&](const Context&) {
          AskLibgcc();
          raise(SIGUSR2);
        },
        flags);
    test::Recurse(5, [] { raise(SIGUSR1); });
    ExpectWalkEndsLikeLibgccs();
    EXPECT_EQ(2, std::ranges::count(std::span(frames).first(walk.frame_count),
                                    Frame::Kind::kInterrupted, &Frame::kind));
  }
}

TEST_F(RealStacks, CrossesFromAMakecontextFiberToItsResumer) {
  static Stack fiber_stack;
  std::vector<uint8_t> memory(size_t{1} << 18, 0x41);
  fiber_stack.bounds = {Address::Of(memory.data()), memory.size()};
  ThreadStacks& stacks = ThisThreadStacks();
  Handle(SIGUSR1, [&](const Context& context) { WalkFrom(context, stacks); });
  const auto run_fiber = [&] {
    ucontext_t resumer;
    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = {.ss_sp = memory.data(), .ss_size = memory.size()};
    fiber.uc_link = &resumer;
    makecontext(
        &fiber,
        [] {
          fiber_stack.MarkOutermostFrame();
          test::Recurse(3, [] { raise(SIGUSR1); });
        },
        0);
    swapcontext(&resumer, &fiber);
  };
  run_fiber();
  EXPECT_EQ(walk.end, WalkEnd::kUnknownStack);
  AskLibgcc();
  const ScopedResume resume(stacks, fiber_stack);
  run_fiber();
  ExpectWalkEndsLikeLibgccs();
}

TEST_F(RealStacks, AWalkNeedsUnderTwoKibOfStack) {
  constexpr uint8_t kPaint = 0xa5;
  UseSignalStack();
  std::ranges::fill(signal_stack, kPaint);
  const ThreadStacks& stacks = ThisThreadStacks();
  // The deepest path: a rare rule with an expression, here for the CFA.
  UnwindTableBuilder builder;
  const std::array<uint8_t, 4> sp_plus_8 = {0x70 + Raw(cpu::kStackPointer), 0, 0x38, 0x22};
  const UnwindRule rule{Cfa::Computed(builder.AddExpression(sp_plus_8)), Location::AtCfa(-8)};
  map.Add({{Address(0x1000), 8}, {}, Tier::kStub, builder.Add({}, rule).Build().value()}).value();

  Address top;
  Handle(
      SIGUSR1,
      [&](Context context) {
        context.registers.set_pc(Address(0x1000));
        top = internal::ThisFramePoint().sp;
        WalkFrom(context, stacks);
      },
      SA_ONSTACK);
  raise(SIGUSR1);
  const auto lowest =
      std::ranges::find_if(signal_stack, [](uint8_t byte) { return byte != kPaint; });
  EXPECT_GE(walk.frame_count, 2);
  EXPECT_THAT(top - Address::Of(&*lowest), testing::AllOf(testing::Gt(256), testing::Lt(2048)));
}

}  // namespace
}  // namespace vmp
