// Usage: restricted RESTRICTION... -- COMMAND...
// Runs a command as it would run for an ordinary user, or in a container:
//   unprivileged        with no capabilities, even as root
//   traceable           so that Yama lets any process of the user trace it
//   no_perf, no_ptrace  under a seccomp filter that fails that call, as Docker's does
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>

#include "tests/cli/seccomp.h"

namespace {

bool DropCapabilities() {
  if (geteuid() == 0 && prctl(PR_SET_SECUREBITS, SECBIT_NOROOT) != 0) return false;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  return syscall(SYS_capset, &header, none.data()) == 0;
}

bool Restrict(std::string_view restriction) {
  if (restriction == "unprivileged") return DropCapabilities();
  // This fails only where there is no Yama.
  if (restriction == "traceable")
    return prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY) == 0 || errno == EINVAL;
  if (restriction != "no_perf" && restriction != "no_ptrace") return false;
  return vmp::test::Forbid(restriction == "no_perf" ? SYS_perf_event_open : SYS_ptrace,
                           SECCOMP_RET_ERRNO | EPERM);
}

}  // namespace

int main(int argc, char** argv) {
  int next = 1;
  for (; next < argc && std::string_view(argv[next]) != "--"; ++next) {
    if (!Restrict(argv[next])) return 99;
  }
  if (next + 1 < argc) execvp(argv[next + 1], argv + next + 1);
  return 98;
}
