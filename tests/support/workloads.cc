#include "tests/support/workloads.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ctime>
#include <vector>

namespace vmp::test {
namespace {

[[gnu::always_inline]] inline int64_t RepeatFor(int64_t milliseconds, const auto& work) {
  const std::chrono::nanoseconds start = ThreadCpuTime();
  std::chrono::nanoseconds elapsed{};
  for (; elapsed < std::chrono::milliseconds(milliseconds); elapsed = ThreadCpuTime() - start)
    work();
  return elapsed.count();
}

// The count differs by caller, so that the compiler does not merge them.
[[gnu::always_inline]] inline void Spin(int count) {
  for (int i = 0; i < count; ++i) asm volatile("");
}

}  // namespace

std::chrono::nanoseconds ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

int64_t SpinA(int64_t milliseconds) {
  return RepeatFor(milliseconds, [] { Spin(200'000); });
}

int64_t SpinB(int64_t milliseconds) {
  return RepeatFor(milliseconds, [] { Spin(200'001); });
}

int64_t MakeSystemCalls(int64_t milliseconds) {
  static std::vector<char> buffer(size_t{4} << 20);
  const int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
  const int64_t elapsed = RepeatFor(milliseconds, [zeros] {
    if (read(zeros, buffer.data(), buffer.size()) < 0) std::abort();
  });
  close(zeros);
  return elapsed;
}

int64_t ReadClockInVdso(int64_t milliseconds) {
  return RepeatFor(milliseconds, [] {
    timespec time{};
    for (int i = 0; i < 10'000; ++i) clock_gettime(CLOCK_MONOTONIC, &time);
  });
}

[[gnu::noinline]] void Recurse(int depth, const std::function<void()>& leaf) {
  depth > 1 ? Recurse(depth - 1, leaf) : leaf();
  asm volatile("");  // Not a tail call.
}

int RunInChild(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(body());
  }
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace vmp::test
