// Some programs reset every signal to its default action. For the timer's signal that would kill
// them at the next burst, so these wrappers ignore the program's changes to it.
#include <csignal>

#include "vm_profiler/agent/next.h"
#include "vm_profiler/agent/verify/burst_signal.h"

namespace {

using vmp::cli::Next;
using vmp::cli::agent::IsProtected;

constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");
constinit Next<sighandler_t(int, sighandler_t)> next_signal("signal");
constinit Next<sighandler_t(int, sighandler_t)> next_sysv_signal("__sysv_signal");

// The program may call these functions from a signal handler, where dlsym is not safe.
[[gnu::constructor]] void LookUp() {
  next_sigaction.get(), next_signal.get(), next_sysv_signal.get();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, *-reserved-identifier)
extern "C" {

int sigaction(int signal, const struct sigaction* action, struct sigaction* previous) noexcept {
  return next_sigaction.get()(signal, IsProtected(signal) ? nullptr : action, previous);
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
  return IsProtected(number) ? SIG_DFL : next_signal.get()(number, handler);
}

// In strict ISO C mode, glibc's headers redirect `signal` to this function.
sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return IsProtected(number) ? SIG_DFL : next_sysv_signal.get()(number, handler);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name, *-reserved-identifier)
