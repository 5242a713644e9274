// Whatever is in the registers and on the stack, a sample never faults.
#include <dlfcn.h>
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

// A library that is new to the profiler makes the handler want a copy of the stack.
int64_t RunNewLibrary() {
  void* plugin = dlopen("tests/support/plugin_gcc_bfd.so", RTLD_NOW);
  return reinterpret_cast<int64_t (*)(int64_t)>(dlsym(plugin, "PluginMain"))(1'000'000);
}

void ExpectCompleteStacksInNewLibrary(const Profile& profile) {
  EXPECT_GT(TallyOf(profile, {";main;", ";PluginWorkA;"}).complete, 10);
  EXPECT_EQ(TallyOf(profile, {"[stack copy ended]"}).samples, 0);
}

HAZARD(StackCopies, AGuardPageWithinTheLiveStackIsNotRead) {
  RegisterThisThread().OrAbort();  // The stack's bounds are read while it is one mapping.
  alignas(kPage) std::array<char, kPage> guard;
  ASSERT_EQ(mprotect(guard.data(), kPage, PROT_NONE), 0);
  const Profile profile = ProfileOf({.hz = 10'000}, RunNewLibrary);
  mprotect(guard.data(), kPage, PROT_READ | PROT_WRITE);
  ExpectCompleteStacksInNewLibrary(profile);
}

HAZARD(StackCopies, AHostsHandlerAboveALargeStackIsWalkedInPlace) {
  const stack_t signal_stack{.ss_sp = NewPages(16 * kPage, PROT_READ | PROT_WRITE),
                             .ss_size = 16 * kPage};
  sigaltstack(&signal_stack, nullptr);
  // A copy of this pointer on the signal stack could pass for the interrupted stack pointer.
  static const void* near_the_top = nullptr;
  near_the_top = &signal_stack;
  struct sigaction action{};
  action.sa_handler = [](int) {
    [[maybe_unused]] const void* volatile decoy = near_the_top;
    RunNewLibrary();
  };
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &action, nullptr);
  ExpectCompleteStacksInNewLibrary(ProfileOf({.hz = 10'000}, [] {
    std::array<volatile char, 32 * kPage> large;
    large[0] = static_cast<char>(raise(SIGUSR1));
  }));
}

HAZARD(UnknownCode, ALibraryThatTakesItsPlaceLaterDoesNotNameIt) {
  const Profile profile = ProfileOf({.hz = 10'000}, [&] {
    TakeSnapshot().value();  // Whatever a snapshot maps must not take the library's place.
    void* plugin = dlopen("tests/support/plugin_gcc_bfd.so", RTLD_NOW);
    const Address function = Address::Of(dlsym(plugin, "PluginWorkA"));
    dlclose(plugin);
    TakeSnapshot().value();  // The profiler now knows of the library's going.
    void* page = (function - function.value() % kPage).As<void>();
    ASSERT_EQ(mmap(page, 2 * kPage, PROT_READ | PROT_WRITE | PROT_EXEC,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
              page);
    std::ranges::copy(kSpinWithJunk, function.As<uint8_t>());
    RepeatFor(3ms, [&] { function.As<void(Address)>()({}); });
    munmap(page, 2 * kPage);
    plugin = dlopen("tests/support/plugin_gcc_bfd.so", RTLD_NOW);
    ASSERT_EQ(Address::Of(dlsym(plugin, "PluginWorkA")), function);
  });
  EXPECT_EQ(TallyOf(profile, {"PluginWorkA"}).samples, 0);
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

HAZARD(UnknownCode, AVdsoWithNoTablesIsTracedToItsRealCallers) {
  const Profile profile = ProfileOf({}, [] {
    CodeMap& map = ProcessCodeMap();
    const auto vdso = CodeMap::Reader(map).Find(Address(getauxval(AT_SYSINFO_EHDR)));
    map.Remove(vdso.value_or(CodeLocation()).region).OrAbort();
    ReadClockInVdso(300);
  });
  EXPECT_GT(TallyOf(profile, {"[unknown]"}).complete, 10);
  EXPECT_EQ(TallyOf(profile, {";main;", "ReadClockInVdso", "clock_gettime", "[unknown]"}).complete,
            TallyOf(profile, {"[unknown]"}).complete);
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

HAZARD(Fibers, AnUndeclaredStackIsWalkedToItsRootAndNotIntoJunk) {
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
  const Tally whole = TallyOf(profile, {"[fiber];", "SpinA"});
  EXPECT_GT(whole.complete, 10);
  // A sample that finds no room for its copy keeps only its leaf.
  EXPECT_EQ(whole.complete + TallyOf(profile, {"[unknown stack];SpinA"}).samples,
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
