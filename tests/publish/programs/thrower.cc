// Throws through generated code, and takes backtraces through it. It prints what it sees.
#include <execinfo.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <exception>
#include <string_view>
#include <thread>

#include "tests/publish/programs/small_jit.h"

extern "C" const void* _Unwind_Find_FDE(const void* pc, void* bases);  // NOLINT(*-identifier*)

namespace {

void Throw(long value) { throw value; }  // NOLINT(*-int)

// Its locals are in the registers that `outer` spoils, so the sum is right only if those are
// restored.
[[gnu::noinline]] long SumAroundCatch(Entry entry, long value) {
  long in_rbx = 100;
  long in_rbp = 2000;
  asm volatile("" : "+b"(in_rbx), "+r"(in_rbp));
  try {
    entry(Throw, value);
  } catch (long caught) {
    asm volatile("" : "+b"(in_rbx), "+r"(in_rbp));
    return in_rbx + in_rbp + caught;
  }
  return 0;
}

int depth = 0;
void MeasureDepth(long /*unused*/) {
  std::array<void*, 64> returns{};
  depth = backtrace(returns.data(), returns.size());
}

// How many frames backtrace() finds through the generated code, beyond those of a direct call.
[[gnu::noinline]] int ExtraFrames(Entry entry) {
  const volatile Callback measure = MeasureDepth;
  measure(0);
  const int direct = depth;
  entry(measure, 0);
  return depth - direct;
}

void Report(const char* when, const SmallJit& jit) {
  printf("%s: %ld %d\n", when, SumAroundCatch(EntryOf(&jit), 3), ExtraFrames(EntryOf(&jit)));
}

void ThrowWhileCodeChanges(const SmallJit& steady) {
  std::atomic<bool> is_done = false;
  std::thread compiler([&is_done] {
    while (!is_done) {
      const SmallJit jit = Compile();
      CHECK(SumAroundCatch(EntryOf(&jit), 1) == 2101);
      for (const vmp_region_id id : {jit.outer, jit.adaptor, jit.inner})
        CHECK(vmp_remove_region(nullptr, id) == VMP_OK);
      munmap(jit.code, 4096);
    }
  });
  for (long i = 0; i < 2000; ++i) CHECK(SumAroundCatch(EntryOf(&steady), i) == 2100 + i);
  is_done = true;
  compiler.join();
}

// Many small functions give way to fewer large ones, each of which must be found up to its end.
void ReuseAddresses() {
  constexpr size_t kSmall = 64;
  constexpr size_t kLarge = 4 * kSmall;
  constexpr size_t kArena = 200 * kSmall;
  const auto arena = reinterpret_cast<uintptr_t>(
      mmap(nullptr, kArena, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  for (const size_t size : {kSmall, kLarge}) {
    for (size_t at = 0; at < kArena; at += size)
      AddFunction({.code = arena + at, .code_size = size}, AdaptorRules());
  }
  std::array<void*, 3> bases{};
  for (size_t at = 0; at < kArena; at += 16)
    CHECK(_Unwind_Find_FDE(reinterpret_cast<void*>(arena + at), &bases) != nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  setvbuf(stdout, nullptr, _IONBF, 0);
  std::set_terminate([] {
    puts("terminate");
    _exit(0);
  });
  SmallJit earlier = Compile();
  CHECK(vmp_start_exception_unwinding() == VMP_OK);
  CHECK(vmp_start_exception_unwinding() == VMP_OK);  // A second start is harmless.
  Report("earlier", earlier);
  SmallJit later = Compile();
  Report("later", later);
  Move(&later);
  Report("moved", later);
  ThrowWhileCodeChanges(later);
  ReuseAddresses();

  if (argc > 1 && std::string_view(argv[1]) == "stop") {
    vmp_stop_exception_unwinding();
  } else {
    CHECK(vmp_remove_region(nullptr, later.adaptor) == VMP_OK);
  }
  Report("withdrawn", later);
}
