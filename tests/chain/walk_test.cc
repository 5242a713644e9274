// Hand-built chains, on a real thread and through the public API.
#include "vm_profiler/walk.h"

#include <sys/mman.h>

#include <barrier>
#include <csignal>
#include <cstring>
#include <thread>

#include "tests/support/results.h"
#include "vm_profiler/frame_chain.h"
#include "vm_profiler/native_modules.h"

namespace vmp {
namespace {

using testing::StartsWith;

struct Function {
  std::array<char, 16> name;
};
struct Activation {
  Activation* caller;
  Function* function;
  uint64_t line;
  const void* stack_address;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Activation* newest = nullptr;

FrameChain Description() {
  return {.constants = {{"NEWEST", Address::Of(&newest) - Address::Of(__builtin_thread_pointer())}},
          .head = "[thread_pointer + NEWEST]",
          .next = "[frame]",
          .function = "[frame + 8]",
          .position = "[frame + 16]",
          .stack_address = "[frame + 24]",
          .name = "text(function)",
          .file = "text(\"app\")",
          .line = "position"};
}

class Chains : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_THAT(AddFrameChain(Description()), IsOk());
    newest = &inner;
  }
  void TearDown() override { newest = nullptr; }

  // Runs `handle` in a signal handler, beneath the machine frame that runs `outer`.
  [[gnu::noinline]] static void Interrupt(Activation& outer,
                                          const std::function<void(const Context&)>& handle,
                                          int flags = 0) {
    static thread_local const std::function<void(const Context&)>* handler = nullptr;
    handler = &handle;
    struct sigaction action{};
    action.sa_sigaction = [](int, siginfo_t*, void* ucontext) {
      (*handler)(ContextFromSignal(ucontext));
    };
    action.sa_flags = SA_SIGINFO | flags;
    sigaction(SIGUSR1, &action, nullptr);
    outer.stack_address = &action;
    raise(SIGUSR1);
    outer.stack_address = nullptr;
  }

  // The script frames, and how the walk ended if it is incomplete.
  std::string TextOf(std::span<const Frame> frames, const WalkResult& walk) const {
    std::string text;
    for (const Frame& frame : frames.first(walk.frame_count)) {
      const auto description = map.Describe(frame.location);
      if (frame.kind != Frame::Kind::kInterpreted || !description) continue;
      const auto& [function, position] = description->frames[0];
      text += function.name + '@' + function.file + ':' + std::to_string(position.line) + ' ';
    }
    return walk.complete ? text : text + std::string(ToString(walk.end));
  }

  // A walk in place and a walk of a copy must agree.
  std::string Sample(Activation& oldest) const {
    const ThreadStacks& stacks = ThisThreadStacks();
    std::vector<Frame> frames(64);
    std::vector<uint8_t> buffer(1 << 18);
    WalkResult walk;
    StackCopy copy;
    Interrupt(oldest, [&](const Context& context) {
      walk = Walk(CodeMap::Reader(map), context, stacks, frames);
      copy = CopyStack(context, stacks, buffer);
    });
    const std::string text = TextOf(frames, walk);
    EXPECT_EQ(TextOf(frames, WalkCopy(CodeMap::Reader(map), copy, frames)), text);
    return text;
  }

  CodeMap map;
  NativeModules modules{map};
  Function f{"f"}, g{"g"};
  Activation outer{nullptr, &f, 3, nullptr};
  Activation inner{&outer, &g, 7, nullptr};
};

TEST_F(Chains, FramesAreNamedAndAddingAChainAgainChangesNothing) {
  ASSERT_THAT(AddFrameChain(Description()), IsOk());
  EXPECT_EQ(Sample(outer), "g@app:7 f@app:3 ");
}

TEST_F(Chains, AReusedAddressGetsTheNewNameAndEarlierSamplesKeepTheOld) {
  const ThreadStacks& stacks = ThisThreadStacks();
  std::vector<Frame> frames(64);
  WalkResult walk;
  Interrupt(outer, [&](const Context& context) {
    walk = Walk(CodeMap::Reader(map), context, stacks, frames);
  });
  g = {"h"};
  EXPECT_EQ(Sample(outer), "h@app:7 f@app:3 ");
  EXPECT_EQ(TextOf(frames, walk), "g@app:7 f@app:3 ");
}

TEST_F(Chains, AFreedHalfBuiltOrCyclicChainEndsInANote) {
  void* const freed = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  outer.caller = static_cast<Activation*>(freed);
  EXPECT_EQ(Sample(outer), "g@app:7 f@app:3 broken frame chain");
  outer.caller = nullptr;
  inner.function = static_cast<Function*>(freed);
  EXPECT_EQ(Sample(outer), "broken frame chain");
  inner.function = &g;
  inner.caller = &inner;
  EXPECT_EQ(Sample(outer), "broken frame chain");
  inner.caller = nullptr;
  EXPECT_EQ(Sample(outer), "broken frame chain");
  munmap(freed, 4096);
}

TEST_F(Chains, AVeryLongChainKeepsItsNewestFrames) {
  std::vector<Activation> chain(100'000, {nullptr, &f, 1, nullptr});
  for (size_t i = 0; i + 1 < chain.size(); ++i) chain[i].caller = &chain[i + 1];
  inner.caller = chain.data();
  const std::string text = Sample(chain.back());
  EXPECT_THAT(text, StartsWith("g@app:7 f@app:1 f@app:1"));
  EXPECT_THAT(text, testing::EndsWith("too deep"));
}

TEST_F(Chains, ACopyOfAnySizeIsWholeOrSaysThatItIsNot) {
  const ThreadStacks& stacks = ThisThreadStacks();
  std::vector<Frame> frames(64);
  std::vector<uint8_t> buffer(1 << 16);
  std::vector<std::string> texts;
  // The handler is run by `raise`, and so may allocate.
  Interrupt(outer, [&](const Context& context) {
    const size_t size = CopyStack(context, stacks, buffer).bytes.size() + 1024;
    for (size_t room = 0; room < size; room += 8) {
      const StackCopy copy = CopyStack(context, stacks, std::span(buffer).first(room));
      texts.push_back(TextOf(frames, WalkCopy(CodeMap::Reader(map), copy, frames)));
    }
  });
  const std::string whole = "g@app:7 f@app:3 ";
  EXPECT_THAT(texts, testing::Each(testing::AnyOf(whole, testing::EndsWith("stack copy ended"),
                                                  testing::EndsWith("unknown stack"))));
  EXPECT_EQ(texts.back(), whole);
}

TEST_F(Chains, ThreadsShareTheCacheOfNamesWhileItOverflows) {
  // The threads keep in step. One that fell far behind would rightly lose its names to the others.
  std::barrier next_round(3);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int number = 0; number < 3; ++number) {
    threads.emplace_back([this, number, &next_round] {
      Function function{{static_cast<char>('a' + number)}};
      std::vector<Activation> chain(30, {nullptr, &function, 0, nullptr});
      for (size_t i = 0; i + 1 < chain.size(); ++i) chain[i].caller = &chain[i + 1];
      newest = chain.data();
      for (uint64_t line = 1; line < 9000;) {
        std::string expected;
        for (Activation& activation : chain)
          expected +=
              function.name.data() + ("@app:" + std::to_string(activation.line = line++) + ' ');
        EXPECT_EQ(Sample(chain.back()), expected);
        next_round.arrive_and_wait();
      }
    });
  }
}

TEST_F(Chains, AWalkNeedsUnderTwoAndAHalfKibOfStack) {
  const ThreadStacks& stacks = ThisThreadStacks();
  std::vector<Frame> frames(64);
  std::vector<uint8_t> signal_stack(1 << 16);
  const CodeMap::Reader code(map);
  const auto deepest_use = [&](const std::function<void(const Context&)>& handle) {
    std::ranges::fill(signal_stack, 0xa5);
    stack_t before{};
    const stack_t stack{.ss_sp = signal_stack.data(), .ss_size = signal_stack.size()};
    sigaltstack(&stack, &before);
    Interrupt(outer, handle, SA_ONSTACK);
    sigaltstack(&before, nullptr);
    return signal_stack.end() -
           std::ranges::find_if(signal_stack, [](uint8_t byte) { return byte != 0xa5; });
  };
  g = {"never met"};
  const ptrdiff_t idle = deepest_use([](const Context&) {});
  const ptrdiff_t used =
      deepest_use([&](const Context& context) { Walk(code, context, stacks, frames); }) - idle;
  std::cout << used << " bytes\n";
  EXPECT_GT(used, 512);
  EXPECT_LT(used, 2560);
}

TEST(ChainsDeathTest, TheNinthIsRefused) {
  const auto add_nine = [] {
    Status added;
    for (FrameChain chain = Description(); added.ok(); added = AddFrameChain(chain))
      chain.line += " + 1";
    added.OrAbort();
  };
  EXPECT_DEATH(add_nine(), "at most eight frame chains");
}

}  // namespace
}  // namespace vmp
