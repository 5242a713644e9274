/* Usage: fibers loop|mixed SECONDS
 * Two ucontext fibers take turns, on stacks from malloc that nobody declares. */
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>

enum { kFiberCount = 2, kStackSize = 64 << 10 };

static ucontext_t scheduler;
static ucontext_t fibers[kFiberCount];
static void* volatile block;

static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

static int descend(int depth) {
  if (depth > 0) return descend(depth - 1) + 1;
  block = malloc(1 << 16);
  free(block);
  return fib(30);
}

static void outer(int index) {
  while (descend(5) != 0) swapcontext(&fibers[index], &scheduler);
}

static void Create(int index) {
  getcontext(&fibers[index]);
  fibers[index].uc_stack = (stack_t){.ss_sp = malloc(kStackSize), .ss_size = kStackSize};
  makecontext(&fibers[index], (void (*)(void))outer, 1, index);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  for (int i = 0; i < kFiberCount; ++i) Create(i);
  for (int turn = 0; clock() < strtol(argv[2], NULL, 10) * CLOCKS_PER_SEC; ++turn)
    swapcontext(&scheduler, &fibers[turn % kFiberCount]);
  return 0;
}
