// Takes a backtrace beneath interpreted and generated frames, in the way that its argument names.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string_view>
#include <thread>

#include "tests/publish/programs/small_jit.h"

// NOLINTBEGIN(misc-use-internal-linkage): the compiler must not clone or rename these functions.
namespace crasher {

std::string_view mode;
const std::array<char, 2> kBytecode{};

int Print(void* /*unused*/, const char* bytes, size_t size) {
  return fwrite(bytes, 1, size, stdout) == size ? 0 : 1;
}

// The guard page makes a handler fail if it needs more than the traditional SIGSTKSZ.
void ProvideSignalStack() {
  auto* const pages = static_cast<char*>(
      mmap(nullptr, 3 * size_t{4096}, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages, 4096, PROT_NONE);
  const stack_t stack{.ss_sp = pages + 4096, .ss_size = 8192};
  CHECK(sigaltstack(&stack, nullptr) == 0);
}

void OnCrash(int /*signal*/, siginfo_t* /*info*/, void* ucontext) {
  errno = EDOM;
  vmp_write_backtrace(STDOUT_FILENO, mode == "no-context" ? nullptr : ucontext);
  if (errno != EDOM) _exit(1);
  if (mode == "profiled") {
    // With AVX-512, this stack has no room for a sample's signal frame above the crash's.
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    if (sigismember(&blocked, SIGPROF) != 1) _exit(2);
  }
  _exit(0);
}

[[gnu::noinline]] int Overflow(int depth) {  // NOLINT(misc-no-recursion)
  const volatile int kept = depth;
  return kept < 0 ? 0 : Overflow(depth + 1) + kept;
}

// malloc finds the damage and aborts, with its lock held. A thread has run, so it really locks.
[[gnu::noinline]] void CorruptTheHeap() {
  std::thread([] {}).join();
  constexpr size_t kSize = 100'000;
  char* volatile block = static_cast<char*>(malloc(kSize));
  memset(block, 0xff, kSize + 64);
  asm volatile("" : : "r"(block) : "memory");  // Keeps the compiler from dropping the damage.
  for (int i = 0; i < 100; ++i) block = static_cast<char*>(malloc(kSize));  // NOLINT(*Malloc)
}

[[gnu::always_inline]] inline void Describe() {
  CHECK(vmp_backtrace(Print, nullptr) == VMP_OK);  // The line of Describe.
}

[[gnu::noinline]] void Fail(long /*unused*/) {
  if (mode == "text") {
    Describe();
  } else if (mode == "null-call") {
    void (*volatile target)() = nullptr;
    target();  // NOLINT(*CallAndMessage)
  } else if (mode == "heap") {
    CorruptTheHeap();
  } else if (mode.starts_with("overflow")) {
    printf("%d\n", Overflow(0));
  } else {
    *static_cast<volatile int*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) =
        0;
  }
  asm volatile("");  // Keeps the calls above from being tail calls.
}

[[gnu::noinline]] void Interpret(const SmallJit& jit) {
  vmp_stack* const stack = vmp_current_stack(vmp_this_thread());
  vmp_interpreted_frame frame;
  vmp_push_interpreted_frame(stack, &frame, &kBytecode[1], 0);
  EntryOf (&jit)(Fail, 0);
  vmp_pop_interpreted_frame(stack, &frame);
}

void RegisterBytecode() {
  const vmp_position position{.offset = 1, .line = 22};
  const vmp_region bytecode{.size = sizeof bytecode,
                            .code = reinterpret_cast<uintptr_t>(kBytecode.data()),
                            .code_size = kBytecode.size(),
                            .function = {"run\n#9 forged", "app.js", 20},
                            .tier = VMP_INTERPRETED,
                            .positions = &position,
                            .position_count = 1};
  CHECK(vmp_add_region(nullptr, &bytecode, nullptr) == VMP_OK);
}

}  // namespace crasher
// NOLINTEND(misc-use-internal-linkage)

int main(int /*argc*/, char** argv) {
  using namespace crasher;
  mode = argv[1];
  struct sigaction action{};
  action.sa_sigaction = OnCrash;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGABRT}) sigaction(signal, &action, nullptr);
  ProvideSignalStack();
  if (mode == "first-call") Fail(0);

  const SmallJit jit = Compile();
  RegisterBytecode();
  if (mode == "profiled") {
    CHECK(vmp_register_this_thread("") == VMP_OK);
    CHECK(vmp_start(nullptr) == VMP_OK);
  }
  if (mode == "no-descriptors") {
    const rlimit three{3, 3};
    setrlimit(RLIMIT_NOFILE, &three);
  }
  if (mode == "overflow-thread") {
    std::thread([&jit] {
      ProvideSignalStack();
      Interpret(jit);
    }).join();
  }
  Interpret(jit);
  return 0;
}
