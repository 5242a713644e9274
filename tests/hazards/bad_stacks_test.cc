// Whatever is in the registers and on the stack, a sample never faults.
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <csetjmp>
#include <sstream>
#include <thread>

#include "tests/hazards/hazard.h"
#include "vm_profiler/export.h"

// void (uintptr_t junk): spins with that in every register but rsp and the counter.
asm(R"(
.pushsection .rodata
.intel_syntax noprefix
kSpinWithJunk:
  .irp r, rbx, rbp, r12, r13, r14, r15; push \r; .endr
  .irp r, rax, rbx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15; mov \r, rdi; .endr
  mov ecx, 1000000
1: dec ecx; jnz 1b
  .irp r, r15, r14, r13, r12, rbp, rbx; pop \r; .endr
  ret
  .org kSpinWithJunk + 128
.att_syntax
.popsection)");
extern "C" const std::array<uint8_t, 128> kSpinWithJunk;

namespace vmp::test {
namespace {

using namespace std::chrono_literals;

constexpr size_t kPage = 4096;

void* NewPages(size_t size, int protection) {
  return mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

auto* ExecuteOnlySpinner() {
  void* page = NewPages(kPage, PROT_READ | PROT_WRITE);
  std::ranges::copy(kSpinWithJunk, static_cast<uint8_t*>(page));
  mprotect(page, kPage, PROT_EXEC);
  return Address::Of(page).As<void(Address)>();
}

HAZARD(UnknownCode, JunkInEveryRegisterGivesMarkedStacksAndKeepsErrno) {
  auto* spin = ExecuteOnlySpinner();
  void* unmapped = NewPages(kPage, PROT_READ);
  munmap(unmapped, kPage);
  std::array<Address, 2> loop{};
  loop = {Address::Of(loop.data()), Address::Of(spin) + 16};
  for (const Address junk : {Address(), Address(8), Address(UINTPTR_MAX - 7), Address::Of(unmapped),
                             Address::Of(NewPages(kPage, PROT_NONE)), loop[0]}) {
    const Profile profile = ProfileOf({.hz = 10'000, .name_native_code = false}, [&] {
      errno = EDOM;
      RepeatFor(100ms, [&] { spin(junk); });
      EXPECT_EQ(errno, EDOM);
    });
    const Tally unknown = TallyOf(profile, {"[unknown]"});
    EXPECT_GT(unknown.samples, 10) << ToHex(junk.value());
    EXPECT_EQ(unknown.complete, 0) << ToHex(junk.value());
  }
}

HAZARD(UnknownCode, BeneathAnExitFrameItIsAGapAndTheRestIsKept) {
  auto* spin = ExecuteOnlySpinner();
  const Profile profile = ProfileOf({.hz = 10'000}, [&] {
    const ScopedExitFrame exit_frame(ThisThreadStacks().current());
    RepeatFor(100ms, [&] { spin(Address(8)); });
  });
  EXPECT_GT(TallyOf(profile, {";main;", "[gap];[unknown]"}).samples, 10);
}

HAZARD(UnknownCode, AVdsoWithNoTablesIsMarked) {
  const Profile profile = ProfileOf({}, [] {
    CodeMap& map = ProcessCodeMap();
    const auto vdso = CodeMap::Reader(map).Find(Address(getauxval(AT_SYSINFO_EHDR)));
    map.Remove(vdso.value_or(CodeLocation()).region).OrAbort();
    ReadClockInVdso(300);
  });
  EXPECT_GT(TallyOf(profile, {"[unknown]"}).samples, 10);
  EXPECT_EQ(TallyOf(profile, {"[unknown]"}).complete, 0);
}

HAZARD(Unwinding, DuringThrowsAndLongJumpsACompleteStackHasItsRoot) {
  const Profile profile = ProfileOf({.hz = 10'000}, [] {
    RepeatFor(500ms, [] {
      static std::jmp_buf target;
      EXPECT_THROW(Recurse(20, [] { throw std::range_error("thrown"); }), std::range_error);
      // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp)
      if (setjmp(target) == 0) Recurse(20, [] { std::longjmp(target, 1); });
    });
  });
  EXPECT_GT(TallyOf(profile, {"__cxa_throw"}).complete, 20);
  EXPECT_EQ(TallyOf(profile, {";main;", "ProfileOf"}).complete, TallyOf(profile).complete);
}

HAZARD(Fibers, AnUndeclaredStackFullOfJunkIsMarkedAndNotRead) {
  constexpr size_t kSize = 64 * kPage;
  const Profile profile = ProfileOf({.hz = 10'000}, [] {
    RepeatFor(200ms, [] {
      auto* stack = static_cast<Address*>(NewPages(kSize, PROT_READ | PROT_WRITE));
      std::fill_n(stack, kSize / sizeof(Address), Address::Of(&SpinB) + 8);
      ucontext_t resumer{};
      ucontext_t fiber{};
      getcontext(&fiber);
      fiber.uc_stack = {.ss_sp = stack, .ss_size = kSize};
      fiber.uc_link = &resumer;
      makecontext(&fiber, [] { SpinA(1); }, 0);
      swapcontext(&resumer, &fiber);
      munmap(stack, kSize);
    });
  });
  EXPECT_GT(TallyOf(profile, {"SpinA"}).samples, 10);
  EXPECT_EQ(TallyOf(profile, {"[unknown stack];SpinA"}).samples,
            TallyOf(profile, {"SpinA"}).samples);
  EXPECT_EQ(TallyOf(profile, {"SpinB"}).samples, 0);
}

void RunOnStackOf(size_t size, std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, size), 0);
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &body), 0);
  pthread_join(thread, nullptr);
}

HAZARD(DeepStacks, AHundredThousandFramesAreWalkedAndExportedOnASmallStack) {
  const Profile profile = ProfileOf({.hz = 100, .max_depth = 101'000}, [] {
    RunOnStackOf(size_t{64} << 20, [] {
      RegisterThisThread().OrAbort();
      Recurse(100'000, [] { SpinA(100); });
    });
  });
  EXPECT_GT(TallyOf(profile, {"SpinA"}).complete, 0);
  RunOnStackOf(size_t{256} << 10, [&] {
    EXPECT_THAT(Summarize(profile), testing::HasSubstr("Spin"));
    for (const Format format :
         {Format::kFolded, Format::kHtml, Format::kFirefox, Format::kPprof, Format::kCpuProfile}) {
      std::ostringstream out;
      EXPECT_THAT(Export(profile, format, out), IsOk());
    }
  });
}

HAZARD(SmallStacks, TheSmallestThreadIsSampled) {
  const Profile profile = ProfileOf({.hz = 10'000}, [] {
    RunOnStackOf(static_cast<size_t>(PTHREAD_STACK_MIN), [] {
      RegisterThisThread().OrAbort();
      SpinA(100);
    });
  });
  EXPECT_GT(TallyOf(profile, {"SpinA"}).complete, 10);
}

// The stack has room for one of the kernel's frames, and not two.
HAZARD(SmallStacks, AHostThatHandlesFaultsOnASmallStackSurvivesWithTheSignalMasked) {
  const size_t size = (static_cast<size_t>(sysconf(_SC_MINSIGSTKSZ)) + 2048 + 63) / 64 * 64;
  auto* memory = static_cast<uint8_t*>(NewPages(kPage + size, PROT_READ | PROT_WRITE));
  mprotect(memory, kPage, PROT_NONE);
  const stack_t stack{.ss_sp = memory + kPage, .ss_size = size};
  ASSERT_EQ(sigaltstack(&stack, nullptr), 0);
  static void* const guard = NewPages(kPage, PROT_NONE);
  struct sigaction action{};
  action.sa_handler = [](int) { mprotect(guard, kPage, PROT_WRITE); };
  action.sa_flags = SA_ONSTACK | SA_NODEFER;
  sigaddset(&action.sa_mask, SIGPROF);
  sigaction(SIGSEGV, &action, nullptr);

  const Profile profile = ProfileOf({.clock = Clock::kWall, .hz = 10'000}, [] {
    RepeatFor(300ms, [] {
      mprotect(guard, kPage, PROT_NONE);
      *static_cast<volatile char*>(guard) = 1;
    });
  });
  EXPECT_GT(TallyOf(profile).complete, 100);
}

}  // namespace
}  // namespace vmp::test
