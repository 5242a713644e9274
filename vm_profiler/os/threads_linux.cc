#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <memory>

#include "vm_profiler/base/own_work.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/raw_syscall_linux.h"
#include "vm_profiler/os/thread_clocks_linux.h"

namespace vmp {

ThreadId ThisThreadId() { return ThreadId{gettid()}; }

namespace internal {
namespace {

nanoseconds Read(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

sem_t* SemaphoreIn(auto& bytes) {
  static_assert(sizeof(sem_t) <= sizeof bytes);
  return reinterpret_cast<sem_t*>(bytes.data());
}

Status FromErrorNumber(int number, const char* what) {
  if (number == 0) return {};
  errno = number;
  return SystemError(what);
}

}  // namespace

nanoseconds MonotonicTime() { return Read(CLOCK_MONOTONIC); }

nanoseconds ThisThreadCpuTime() { return Read(CLOCK_THREAD_CPUTIME_ID); }

nanoseconds ThisProcessCpuTime() { return Read(CLOCK_PROCESS_CPUTIME_ID); }

// The kernel makes a thread's clock from the complement of its id, and three bits for the kind.
OsThread OsThread::Of(ThreadId id) {
  constexpr uint32_t kExactTimeOfThread = 6;
  return {id, static_cast<clockid_t>(~static_cast<uint32_t>(id) << 3 | kExactTimeOfThread)};
}

bool OsThread::IsAlive() const { return clock_getres(cpu_clock, nullptr) == 0; }

OsThread OsThread::This() {
  OsThread thread{ThisThreadId()};
  pthread_getcpuclockid(pthread_self(), &thread.cpu_clock);
  return thread;
}

nanoseconds OsThread::CpuTime() const { return Read(cpu_clock); }

// The low two bits of a CPU clock's id choose all time (0), user time (1) or the exact count (2).
nanoseconds OsThread::KernelTime() const {
  return Read(cpu_clock & ~3) - Read((cpu_clock & ~3) | 1);
}

constinit const nanoseconds ThreadClock::kTick{0};

ThreadClock::ThreadClock(ThreadId thread)
    : clock_{static_cast<uint32_t>(OsThread::Of(thread).cpu_clock)} {}

ThreadClock::~ThreadClock() {  // NOLINT(modernize-use-equals-default)
  // A clock has an id here, and no handle to close.
}

nanoseconds ThreadClock::Read() const { return internal::Read(static_cast<clockid_t>(clock_)); }

bool IsThreadAlive(ThreadId thread) { return OsThread::Of(thread).IsAlive(); }

std::string ThisProgramName() { return program_invocation_short_name; }

ProcessId ThisProcessId() { return ProcessId{getpid()}; }

uint64_t ThisThreadSerial() {
  static constinit std::atomic<uint64_t> count{0};
  [[gnu::tls_model("initial-exec")]] static constinit thread_local uint64_t serial = 0;
  if (serial == 0) serial = ++count;
  return serial;
}

SystemThreadName ThisThreadName() {
  SystemThreadName name{};
  prctl(PR_GET_NAME, name.data());
  return name;
}

ThreadExitHook::ThreadExitHook(void (*on_exit)(void*)) {
  pthread_key_t key{};
  if (pthread_key_create(&key, on_exit) == 0) key_ = SystemHandle{key};
}

// NOLINTNEXTLINE(*-member-function-const)
Status ThreadExitHook::SetForThisThread(void* value) {
  return FromErrorNumber(
      key_ ? pthread_setspecific(static_cast<pthread_key_t>(*key_), value) : EAGAIN,
      "cannot watch for the thread's exit");
}

void* ThreadExitHook::value_of_this_thread() const {
  return key_ ? pthread_getspecific(static_cast<pthread_key_t>(*key_)) : nullptr;
}

Status HelperThread::Start(const char* name, std::function<void()> body) {
  using Body = std::function<void()>;
  auto owned = std::make_unique<Body>(std::move(body));
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);  // The new thread inherits the mask.
  const auto run = [](void* given) -> void* {
    ++hook_support::own_work_depth;  // All that this thread does is the profiler's work.
    (*std::unique_ptr<Body>(static_cast<Body*>(given)))();
    return nullptr;
  };
  pthread_t thread{};
  const int failure = pthread_create(&thread, nullptr, run, owned.get());
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (failure != 0) return FromErrorNumber(failure, "cannot start a thread");
  [[maybe_unused]] const Body* freed_by_the_thread = owned.release();
  pthread_setname_np(thread, name);
  thread_ = SystemHandle{thread};
  return {};
}

void HelperThread::Join() {
  pthread_join(Raw(thread_), nullptr);
}  // NOLINT(*-member-function-const)

void HelperThread::JoinOrDetach(nanoseconds patience) {  // NOLINT(*-member-function-const)
  const timespec deadline = ToTimespec(Read(CLOCK_REALTIME) + patience);
  if (pthread_timedjoin_np(Raw(thread_), nullptr, &deadline) != 0) pthread_detach(Raw(thread_));
}

Doorbell::Doorbell() { sem_init(SemaphoreIn(system_object_), 0, 0); }

Doorbell::~Doorbell() { sem_destroy(SemaphoreIn(system_object_)); }

void Doorbell::Ring() {
  if (!rung_.exchange(true)) sem_post(SemaphoreIn(system_object_));
}

void Doorbell::Wait(nanoseconds timeout) {
  const timespec until = ToTimespec(MonotonicTime() + timeout);
  sem_clockwait(SemaphoreIn(system_object_), CLOCK_MONOTONIC, &until);
  // A ring that found the flag set did not post. Reading the flag makes that thread's work visible.
  rung_.exchange(false);
}

}  // namespace internal
}  // namespace vmp
