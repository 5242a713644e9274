/* Loads the library by dlopen, profiles itself, and goes on after dlclose. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <time.h>
#include <vm_profiler/vmp.h>

#define CALL(function) (__extension__(__typeof__(function)*) dlsym(library, #function))

__attribute__((noinline)) static void Work(void) {
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) {
    for (volatile int i = 0; i < 100000; ++i) {
    }
  }
}

int main(int argc, char** argv) {
  void* library = argc == 3 ? dlopen(argv[1], RTLD_LAZY) : 0;
  vmp_profile* profile = 0;
  if (!library || CALL(vmp_register_this_thread)(0) != VMP_OK || CALL(vmp_start)(0) != VMP_OK)
    return 1;
  Work();
  if (CALL(vmp_stop)(&profile) != VMP_OK || CALL(vmp_save_profile)(profile, argv[2]) != VMP_OK)
    return 2;
  dlclose(library);
  return raise(SIGPROF); /* As if one were still pending. */
}
