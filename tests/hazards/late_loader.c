/* Usage: late_loader PROFILER OUTPUT LIBRARY...
 * Loads the profiler and then the libraries, while an older and a newer thread allocate. Prints how
 * often the allocator was called on a signal stack: by the profiler, and then on purpose. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <vm_profiler/vmp.h>

#define CALL(function) (__extension__(__typeof__(function)*) dlsym(profiler, #function))

/* NOLINTBEGIN(*-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);

static __thread stack_t signal_stack;
static volatile sig_atomic_t calls_in_handlers;

static void NoteCall(void) {
  const uintptr_t height = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)signal_stack.ss_sp;
  if (height < signal_stack.ss_size) ++calls_in_handlers;
}

void* malloc(size_t size) { return NoteCall(), __libc_malloc(size); }
void* calloc(size_t count, size_t size) { return NoteCall(), __libc_calloc(count, size); }
void* realloc(void* block, size_t size) { return NoteCall(), __libc_realloc(block, size); }
/* NOLINTEND(*-reserved-identifier,readability-inconsistent-declaration-parameter-name) */

static void* volatile profiler;
static volatile sig_atomic_t finished;

static void Register(void) {
  if (CALL(vmp_register_this_thread)(NULL) != VMP_OK) abort();
  sigaltstack(NULL, &signal_stack);
}

static void AllocateOnce(int size) { free(malloc((size_t)size)); }

static void* Allocate(void* unused) {
  while (!profiler) usleep(1000);
  Register();
  while (!finished) AllocateOnce(5000);
  return unused;
}

int main(int argc, char** argv) {
  pthread_t older;
  pthread_t newer;
  pthread_create(&older, NULL, Allocate, NULL);
  profiler = dlopen(argv[1], RTLD_LAZY);
  if (!profiler || CALL(vmp_start)(NULL) != VMP_OK) return 1;
  Register();
  pthread_create(&newer, NULL, Allocate, NULL);
  for (int i = 3; i < argc; ++i) {
    if (!dlopen(argv[i], RTLD_NOW)) return 2;
    usleep(15000);
  }
  vmp_profile* profile = NULL;
  if (CALL(vmp_stop)(&profile) != VMP_OK || CALL(vmp_save_profile)(profile, argv[2]) != VMP_OK)
    return 3;
  /* The threads are still registered, and exit only after this. */
  dlclose(profiler);
  finished = 1;
  pthread_join(older, NULL);
  pthread_join(newer, NULL);

  const int by_profiler = calls_in_handlers;
  const struct sigaction action = {.sa_handler = AllocateOnce, .sa_flags = SA_ONSTACK};
  sigaction(SIGUSR1, &action, NULL);
  raise(SIGUSR1);
  printf("%d %d\n", by_profiler, calls_in_handlers);
  return 0;
}
