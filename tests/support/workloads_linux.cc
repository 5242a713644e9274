#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

#include "tests/support/workloads.h"

namespace vmp::test {

const int kTurnsBetweenReadings = 200'000;

int64_t MakeSystemCalls(int64_t milliseconds) {
  static std::vector<char> buffer(size_t{4} << 20);
  const int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
  const int64_t elapsed = RepeatFor(milliseconds, [zeros] {
    if (read(zeros, buffer.data(), buffer.size()) < 0) std::abort();
  });
  close(zeros);
  return elapsed;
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
