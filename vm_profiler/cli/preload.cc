// The C library's functions that the agent has to hear of: those that start threads, end the
// process or replace it, and change what its signal does.
#include <alloca.h>
#include <pthread.h>
#include <threads.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdlib>
#include <new>

#include "codemap/internal/own_work.h"
#include "vm_profiler/cli/agent.h"
#include "vm_profiler/cli/next.h"

namespace {

namespace agent = vmp::cli::agent;
using vmp::cli::Next;

using Words = char* const*;
constinit Next<int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*)> next_pthread_create(
    "pthread_create");
constinit Next<int(thrd_t*, thrd_start_t, void*)> next_thrd_create("thrd_create");
constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");
constinit Next<sighandler_t(int, sighandler_t)> next_signal("signal");
constinit Next<sighandler_t(int, sighandler_t)> next_sysv_signal("__sysv_signal");
constinit Next<int(const char*, Words, Words)> next_execve("execve");
constinit Next<int(const char*, Words, Words)> next_execvpe("execvpe");
constinit Next<int(int, Words, Words)> next_fexecve("fexecve");
constinit Next<void(int)> next_exit("_exit");

[[gnu::constructor]] void OnLoad() {
  // dlsym is not async-signal-safe, and these are.
  next_sigaction.get(), next_signal.get(), next_sysv_signal.get(), next_execve.get(),
      next_execvpe.get(), next_fexecve.get(), next_exit.get();
  const int programs_errno = errno;
  agent::Start();
  errno = programs_errno;
}

// Runs after the program's own destructors and exit handlers.
[[gnu::destructor]] void OnExit() { agent::Finish(); }

template <typename Return>
struct ThreadStart {
  static ThreadStart* New(Return (*function)(void*), void* argument) {
    const vmp::hook_support::ScopedOwnWork own_work;
    return new (std::nothrow) ThreadStart{function, argument};
  }

  static Return Run(void* start) {
    const ThreadStart copy = *static_cast<ThreadStart*>(start);
    delete static_cast<ThreadStart*>(start);
    agent::AdoptThisThread();
    return copy.function(copy.argument);
  }

  Return (*function)(void*);
  void* argument;
};

// `create` returns zero on success.
template <typename Return>
int CreateThread(Return (*function)(void*), void* argument, const auto& create) {
  const bool is_programs = agent::IsRunning() && !agent::IsCalling();
  auto* start = is_programs ? ThreadStart<Return>::New(function, argument) : nullptr;
  if (start == nullptr) return create(function, argument);
  agent::ExpectThread();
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

// For the forms that take a list, which ends in null and then perhaps the environment.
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

// Programs reset every signal to its default, which for ours would kill them at the next sample.
bool IsProtected(int signal) {
  return signal == agent::Signal() && agent::IsRunning() && !agent::IsCalling();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)
extern "C" {

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*),
                   void* argument) noexcept {
  return CreateThread(function, argument, [&](auto* run, void* with) {
    return next_pthread_create.get()(thread, attributes, run, with);
  });
}

int thrd_create(thrd_t* thread, thrd_start_t function, void* argument) {
  static_assert(thrd_success == 0);
  return CreateThread(function, argument, [&](auto* run, void* with) {
    return next_thrd_create.get()(thread, run, with);
  });
}

int sigaction(int signal, const struct sigaction* action, struct sigaction* previous) noexcept {
  return next_sigaction.get()(signal, IsProtected(signal) ? nullptr : action, previous);
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
  return IsProtected(number) ? SIG_DFL : next_signal.get()(number, handler);
}

// What `signal` becomes in strict C.
sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return IsProtected(number) ? SIG_DFL : next_sysv_signal.get()(number, handler);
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
// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)
