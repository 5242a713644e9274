/* A program whose own malloc is locked across fork, in the usual way. Its fork handler comes after
 * the agent's, so the agent's must not allocate. It also locks all of its memory. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* NOLINTBEGIN(*-reserved-identifier, readability-inconsistent-declaration-parameter-name) */
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);

static pthread_mutex_t heap = PTHREAD_MUTEX_INITIALIZER;
static void Lock(void) { pthread_mutex_lock(&heap); }
static void Unlock(void) { pthread_mutex_unlock(&heap); }

void* malloc(size_t size) {
  Lock();
  void* block = __libc_malloc(size);
  Unlock();
  return block;
}

void* calloc(size_t count, size_t size) {
  Lock();
  void* block = __libc_calloc(count, size);
  Unlock();
  return block;
}
/* NOLINTEND(*-reserved-identifier, readability-inconsistent-declaration-parameter-name) */

int main(void) {
  pthread_atfork(Lock, Unlock, Unlock);
  if (fork() == 0) _exit(0);
  int status = 1;
  wait(&status);
  return status != 0 || mlockall(MCL_CURRENT) != 0;
}
