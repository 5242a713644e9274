// Wraps the C library functions that the agent must know about: those that start a thread, and
// those that end or replace the process.
#include <alloca.h>
#include <pthread.h>
#include <threads.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <new>

#include "vm_profiler/agent/agent.h"
#include "vm_profiler/agent/java_launcher.h"
#include "vm_profiler/agent/next.h"
#include "vm_profiler/agent/vm_adapters.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/base/own_work_code.h"

namespace {

namespace agent = vmp::cli::agent;
using vmp::cli::Next;

using Words = char* const*;
constinit Next<int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*)> next_pthread_create(
    "pthread_create");
constinit Next<int(thrd_t*, thrd_start_t, void*)> next_thrd_create("thrd_create");
constinit Next<int(const char*, Words, Words)> next_execve("execve");
constinit Next<int(const char*, Words, Words)> next_execvpe("execvpe");
constinit Next<int(int, Words, Words)> next_fexecve("fexecve");
constinit Next<void(int)> next_exit("_exit");

// glibc passes a constructor the arguments of main.
VMP_OWN_WORK [[gnu::constructor]] void OnLoad(int argc, char** argv) {
  // The program may call these functions from a signal handler, where dlsym is not safe, so look
  // them up now.
  next_execve.get(), next_execvpe.get(), next_fexecve.get(), next_exit.get();
  const int programs_errno = errno;
  const vmp::hook_support::ScopedOwnWork own_work;
  if (agent::Start()) {
    agent::SwitchListingOn({argv, argv + argc});
    vmp::cli::EnableHotSpotAdapter();
    if (const vmp::Status arranged = vmp::cli::ArrangeVmAdapter({argv, argv + argc});
        !arranged.ok())
      agent::ReportProblem(arranged.error().message);
  }
  errno = programs_errno;
}

// Runs after the program's own destructors and exit handlers.
[[gnu::destructor]] void OnExit() { agent::Finish(); }

size_t StackSizeOf(const pthread_attr_t* attributes) {
  pthread_attr_t defaults;
  pthread_attr_init(&defaults);
  size_t size = 0;
  pthread_attr_getstacksize(attributes != nullptr ? attributes : &defaults, &size);
  pthread_attr_destroy(&defaults);
  return size;
}

template <typename Return>
struct ThreadStart {
  static ThreadStart* New(const ThreadStart& start) {
    const vmp::hook_support::ScopedOwnWork own_work;
    return new (std::nothrow) ThreadStart(start);
  }

  static Return Run(void* start) {
    const ThreadStart copy = *static_cast<ThreadStart*>(start);
    delete static_cast<ThreadStart*>(start);
    agent::AdoptThisThread(copy.stack_size);
    return copy.function(copy.argument);
  }

  Return (*function)(void*);
  void* argument;
  size_t stack_size;
};

// Creates a thread that registers itself with the agent before it runs `function`. `create` calls
// the C library's function, and returns zero on success.
template <typename Return>
int CreateThread(const pthread_attr_t* attributes, Return (*function)(void*), void* argument,
                 const auto& create) {
  if (!agent::ExpectThread()) return create(function, argument);
  auto* start = ThreadStart<Return>::New({function, argument, StackSizeOf(attributes)});
  if (start == nullptr) {
    agent::ForgetExpectedThread();
    return create(function, argument);
  }
  const int failure = create(ThreadStart<Return>::Run, start);
  if (failure != 0) {
    delete start;
    agent::ForgetExpectedThread();
  }
  return failure;
}

int Exec(auto& next, auto program, Words arguments, Words environment) {
  agent::PrepareForExec();
  const int result = next.get()(program, arguments, environment);
  agent::RecoverFromFailedExec();
  return result;
}

// Implements execl, execle and execlp. Their argument list ends in a null pointer, which for execle
// is followed by the environment.
int ExecList(auto& next, const char* program, const char* first, va_list rest,
             bool has_environment) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 1;
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto* arguments = static_cast<const char**>(alloca(count * sizeof(char*)));
  arguments[0] = first;
  for (size_t i = 1; i < count; ++i) arguments[i] = va_arg(rest, const char*);
  return Exec(next, program, const_cast<Words>(arguments),
              has_environment ? va_arg(rest, Words) : environ);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, *-reserved-identifier)
extern "C" {

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*),
                   void* argument) noexcept {
  return CreateThread(attributes, function, argument, [&](auto* run, void* with) {
    return next_pthread_create.get()(thread, attributes, run, with);
  });
}

int thrd_create(thrd_t* thread, thrd_start_t function, void* argument) {
  static_assert(thrd_success == 0);
  return CreateThread(nullptr, function, argument, [&](auto* run, void* with) {
    return next_thrd_create.get()(thread, run, with);
  });
}

void _exit(int status) {
  agent::Finish();
  next_exit.get()(status);
  std::abort();
}

void _Exit(int status) noexcept { _exit(status); }

int execve(const char* path, Words arguments, Words environment) noexcept {
  return Exec(next_execve, path, arguments, environment);
}
int execv(const char* path, Words arguments) noexcept {
  return Exec(next_execve, path, arguments, environ);
}
int execvpe(const char* file, Words arguments, Words environment) noexcept {
  return Exec(next_execvpe, file, arguments, environment);
}
int execvp(const char* file, Words arguments) noexcept {
  return Exec(next_execvpe, file, arguments, environ);
}
int fexecve(int file, Words arguments, Words environment) noexcept {
  return Exec(next_fexecve, file, arguments, environment);
}

int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = ExecList(next_execve, path, first, rest, /*has_environment=*/false);
  va_end(rest);
  return result;
}

int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = ExecList(next_execve, path, first, rest, /*has_environment=*/true);
  va_end(rest);
  return result;
}

int execlp(const char* file, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = ExecList(next_execvpe, file, first, rest, /*has_environment=*/false);
  va_end(rest);
  return result;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name, *-reserved-identifier)
