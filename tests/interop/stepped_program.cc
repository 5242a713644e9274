// Usage: stepped_program busy|nonlocal|recursive|trap|own_handler
// A program for `vmp verify`. It keeps frame pointers, and checks its own results.
#include <sys/wait.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>
#include <thread>

namespace {

std::jmp_buf landing;

bool HasTimeLeft() { return std::clock() < 2 * CLOCKS_PER_SEC; }

[[gnu::noinline]] int Fibonacci(int n) { return n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2); }

void Compute() {
  volatile int n = 15;
  if (Fibonacci(n) != 610) std::abort();
}

[[gnu::noinline]] void JumpOut(int depth) {
  Compute();
  if (depth == 0) std::longjmp(landing, 1);
  if (depth > 0) JumpOut(depth - 1);
  Compute();
}

// All that a trap flag could leak into.
void UseTheSystem() {
  Compute();
  std::jthread(Compute).join();
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &previous);
  Compute();
  sigprocmask(SIG_SETMASK, &previous, nullptr);
  raise(SIGUSR1);
}

void RunAChild() {
  int status = 0;
  if (fork() == 0) _exit(execlp("true", "true", nullptr));
  if (wait(&status) < 0 || status != 0) std::abort();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  std::signal(SIGUSR1, [](int) { Compute(); });
  if (mode == "own_handler") std::signal(SIGTRAP, [](int) { std::puts("trapped"); });
  if (mode == "own_handler" || mode == "trap") {
    while (std::clock() < CLOCKS_PER_SEC / 4) Compute();
    return raise(SIGTRAP);
  }
  for (static int turn = 1; HasTimeLeft(); ++turn) {
    if (mode == "busy") turn % 500 == 0 ? RunAChild() : UseTheSystem();
    if (mode == "nonlocal" && setjmp(landing) == 0) JumpOut(3);
    for (int i = 0; mode == "recursive" && i < 100; ++i) Compute();
  }
  std::puts("done");
}
