// A VM publishes pointers to records, labels and stacks. Whatever has become of them, a sample
// never faults, and the profile says what went wrong.
#include <sys/mman.h>
#include <ucontext.h>

#include <csetjmp>
#include <cstring>

#include "tests/hazards/hazard.h"
#include "vm_profiler/export.h"
#include "vm_profiler/vmp.h"
#include "vm_profiler/walk.h"

namespace vmp::test {
namespace {

using testing::HasSubstr;

constexpr size_t kPage = 4096;
constexpr ProfilerOptions kOften{.hz = 10'000};
constexpr std::array<uint8_t, 16> kBytecode{};

uint8_t* NewPages(size_t size) {
  return static_cast<uint8_t*>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

Stack& ThisStack() { return ThisThreadStacks().current(); }

void AddBytecode(Tier tier) {
  ProcessCodeMap()
      .Add({{Address::Of(kBytecode.data()), kBytecode.size()}, {"script"}, tier})
      .value();
}

// Spins for a while with whatever `spoil` leaves published.
Profile ProfileAfter(const std::function<void()>& spoil) {
  return ProfileOf(kOften, [&] {
    const Stack::Checkpoint clean = ThisStack().Save();
    spoil();
    SpinA(60);
    ThisStack().Restore(clean);
  });
}

// The ways in which memory goes bad while something in it is still published.
const std::array<void (*)(uint8_t*), 3> kSpoilers = {
    [](uint8_t* page) { munmap(page, kPage); },
    [](uint8_t* page) { mprotect(page, kPage, PROT_NONE); },
    [](uint8_t* page) { std::memset(page, 'A', kPage); }};

HAZARD(Records, AnInterpretedFrameInBadMemoryIsMarkedAndExplained) {
  AddBytecode(Tier::kInterpreted);
  for (const auto spoil : kSpoilers) {
    const Profile profile = ProfileAfter([spoil] {
      uint8_t* page = NewPages(kPage);
      new (page) ScopedInterpretedFrame(ThisStack(), kBytecode.data());
      spoil(page);
    });
    EXPECT_GT(TallyOf(profile, {"[bad frame record]", "SpinA"}).samples, 10);
    EXPECT_EQ(TallyOf(profile, {"SpinA"}).complete, 0);
    EXPECT_THAT(Summarize(profile), HasSubstr("Warning: an interpreted frame's record"));
  }
}

HAZARD(Records, AnExitFrameInBadMemoryDoesNotHarmAWalk) {
  for (const auto spoil : kSpoilers) {
    const Profile profile = ProfileAfter([spoil] {
      uint8_t* page = NewPages(kPage);
      new (page) ScopedExitFrame(ThisStack());
      spoil(page);
    });
    EXPECT_GT(TallyOf(profile, {";main;", "SpinA"}).complete, 10);
  }
}

HAZARD(Records, ALabelInBadMemoryIsMarkedAndTheStackIsKept) {
  for (const auto spoil : kSpoilers) {
    const Profile profile = ProfileAfter([spoil] {
      uint8_t* page = NewPages(kPage);
      new (page) ScopedLabel(ThisStack(), "request", "7");
      spoil(page);
    });
    EXPECT_GT(TallyOf(profile, {";main;", "SpinA"}).complete, 10);
    EXPECT_THAT(Summarize(profile), HasSubstr("Warning: a label was freed or overwritten"));
  }
}

HAZARD(Records, ALabelWhoseTextIsGoneIsMarked) {
  const Profile profile = ProfileOf(kOften, [] {
    uint8_t* page = NewPages(kPage);
    const ScopedLabel label(ThisStack(), "request", {reinterpret_cast<char*>(page), 8});
    mprotect(page, kPage, PROT_NONE);
    SpinA(60);
  });
  EXPECT_THAT(Summarize(profile), HasSubstr("Warning: a label was freed or overwritten"));
}

// A longjmp leaves a label on the stack, and later frames overwrite only a part of it.
HAZARD(Records, ALabelThatIsOverwrittenFromAnyWordOnIsSafe) {
  const Profile profile = ProfileOf(kOften, [] {
    const Stack::Checkpoint clean = ThisStack().Save();
    for (size_t kept = 0; kept < sizeof(ScopedLabel); kept += sizeof(Address)) {
      alignas(ScopedLabel) std::array<uint8_t, sizeof(ScopedLabel)> place{};
      new (place.data()) ScopedLabel(ThisStack(), "request", "7");
      std::ranges::fill(std::span(place).subspan(kept), 'A');
      SpinA(20);
      ThisStack().Restore(clean);
    }
  });
  EXPECT_GT(TallyOf(profile, {"SpinA"}).complete, 10);
}

[[gnu::noinline]] void PushInAHelper(vmp_interpreted_frame* frame) {
  vmp_push_interpreted_frame(vmp_current_stack(vmp_this_thread()), frame, kBytecode.data(), 0);
}

HAZARD(Records, OneThatAHelperPushedIsNotShownUnderItsOwnCallee) {
  AddBytecode(Tier::kInterpreted);
  const Profile profile = ProfileOf(kOften, [] {
    vmp_interpreted_frame frame{};
    PushInAHelper(&frame);
    SpinA(60);
    vmp_pop_interpreted_frame(vmp_current_stack(vmp_this_thread()), &frame);
  });
  EXPECT_GT(TallyOf(profile, {"SpinA"}).samples, 10);
  EXPECT_EQ(TallyOf(profile, {"SpinA", "script"}).samples, 0);
  EXPECT_THAT(Summarize(profile), HasSubstr("not in a helper that returns"));
}

HAZARD(Records, BytecodeThatIsNotRegisteredAsSuchIsExplained) {
  const auto interpret = [] {
    const ScopedInterpretedFrame frame(ThisStack(), kBytecode.data());
    SpinA(60);
  };
  EXPECT_THAT(Summarize(ProfileOf(kOften, interpret)), HasSubstr("Add their bytecode"));
  AddBytecode(Tier::kBaseline);
  const Profile profile = ProfileOf(kOften, interpret);
  EXPECT_GT(TallyOf(profile, {"[bytecode of wrong tier]"}).samples, 10);
  EXPECT_EQ(TallyOf(profile, {"SpinA"}).complete, 0);
  EXPECT_THAT(Summarize(profile), HasSubstr("Add bytecode with Tier::kInterpreted"));
}

HAZARD(Coroutines, AFramePointerIntoAResumersGuardPageEndsTheWalk) {
  constexpr size_t kSize = 16 * kPage;
  uint8_t* memory = NewPages(2 * kSize);
  mprotect(memory + kSize, kPage, PROT_NONE);
  ThreadStacks stacks;
  stacks.own.bounds = {Address::Of(memory + kSize), kSize};
  Stack coroutine{.bounds = {Address::Of(memory), kSize}};
  coroutine.resumer = &stacks.own;
  stacks.coroutine = &coroutine;
  Context context;
  context.registers.set_pc(Address(0x1000));
  context.registers.Set(cpu::kStackPointer, Address::Of(memory + kPage));
  context.registers.Set(cpu::kFramePointer, Address::Of(memory + kSize + 64));
  const CodeMap map;
  std::array<Frame, 8> frames;
  const WalkResult walk = Walk(CodeMap::Reader(map), context, stacks, frames);
  EXPECT_EQ(walk.frame_count, 1);
  EXPECT_FALSE(walk.complete);
}

HAZARD(Coroutines, OneInBadMemoryIsNotFollowed) {
  for (const auto spoil : kSpoilers) {
    const Profile profile = ProfileOf(kOften, [spoil] {
      uint8_t* page = NewPages(kPage);
      ThisThreadStacks().coroutine = new (page) Stack;
      spoil(page);
      SpinA(60);
      ThisThreadStacks().coroutine = nullptr;
    });
    EXPECT_GT(TallyOf(profile, {"SpinA"}).samples, 10);
  }
}

HAZARD(Coroutines, RestoringACheckpointLeavesTheOneThatAJumpCameOutOf) {
  static std::jmp_buf target;
  static Stack coroutine;
  Stack& own = ThisStack();
  const Stack::Checkpoint checkpoint = own.Save();
  // NOLINTBEGIN(modernize-avoid-setjmp-longjmp)
  if (setjmp(target) == 0) {
    const ScopedResume resume(ThisThreadStacks(), coroutine);
    std::longjmp(target, 1);
  }
  // NOLINTEND(modernize-avoid-setjmp-longjmp)
  EXPECT_EQ(&ThisStack(), &coroutine);
  own.Restore(checkpoint);
  EXPECT_EQ(&ThisStack(), &own);
}

HAZARD(Temporaries, AMarkerAndALabelKeepTheirText) {
  const std::string name(40, 'n');
  const Profile profile = ProfileOf(kOften, [&] {
    const ScopedMarker marker("a" + name);
    const ScopedLabel label(ThisStack(), "k" + name, "value");
    // These take the place of whatever was freed.
    const std::vector<std::string> junk(100, std::string(41, 'x'));
    SpinA(60);
  });
  EXPECT_EQ(profile.threads.at(0).markers.at(0).name, "a" + name);
  EXPECT_GT(TallyOf(CutToLabel(profile, "k" + name, "value")).samples, 10);
}

HAZARD(CInterface, AWalkWithNoContextOrThreadSaysSo) {
  std::array<vmp_frame, 4> frames{};
  ucontext_t context{};
  getcontext(&context);
  const char* why = nullptr;
  EXPECT_EQ(vmp_walk(nullptr, nullptr, vmp_this_thread(), frames.data(), frames.size(), &why), 0);
  EXPECT_THAT(why, HasSubstr("NULL"));
  why = nullptr;
  EXPECT_EQ(vmp_walk(nullptr, &context, nullptr, frames.data(), frames.size(), &why), 0);
  EXPECT_THAT(why, HasSubstr("NULL"));
}

}  // namespace
}  // namespace vmp::test
