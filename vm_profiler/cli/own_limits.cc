#include "vm_profiler/cli/own_limits.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <system_error>
#include <utility>

#include "vm_profiler/cli/record.h"
#include "vm_profiler/cli/say.h"

namespace vmp::cli {
namespace {

// The reserve is never touched, so it costs only address space, which is what the limits count.
constexpr size_t kReserveSize = size_t{16} << 20;
std::atomic<void*> reserve = nullptr;
std::atomic<bool> has_run_short = false;

void OnAllocationFailed() {
  has_run_short = true;
  void* const spare = reserve.exchange(nullptr);
  if (spare == nullptr) throw std::bad_alloc();
  munmap(spare, kReserveSize);
}

[[noreturn]] void OnUncaughtException() {
  try {
    if (std::current_exception() != nullptr) throw;
  } catch (const std::bad_alloc&) {
    std::cerr << "vmp: out of memory, so the profile is lost; see `ulimit -v` and `ulimit -d`\n";
    _exit(kExitOwnFailure);
  } catch (const std::exception& error) {
    Say(Explain(error));
    _exit(kExitOwnFailure);
  }
  std::abort();
}

rlim_t LimitOn(int resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

// A thread's stack would otherwise be as large as `ulimit -s`, and libdw needs some hundred KiB.
void FixSizeOfThreadStacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{4} << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

// With fewer, files fail to open all over, each with a misleading message of its own.
Status CheckDescriptorsAreFree() {
  constexpr size_t kFewest = 16;
  const rlim_t limit = LimitOn(RLIMIT_NOFILE);
  size_t free = 0;
  for (int number = 0; std::cmp_less(number, limit) && free < kFewest; ++number) {
    if (fcntl(number, F_GETFD) < 0) ++free;
  }
  if (free == kFewest) return {};
  return Error{ErrorCode::kSystem,
               "vmp needs " + std::to_string(kFewest) + " free descriptors; raise `ulimit -n`"};
}

}  // namespace

Status PrepareForLimits() {
  FixSizeOfThreadStacks();
  // Each further arena of glibc's takes 64 MiB of address space.
  if (LimitOn(RLIMIT_AS) != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1);
  void* const spare =
      mmap(nullptr, kReserveSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (spare != MAP_FAILED) reserve = spare;
  std::set_new_handler(OnAllocationFailed);
  std::set_terminate(OnUncaughtException);
  return CheckDescriptorsAreFree();
}

std::string LimitInSight() {
  if (has_run_short) return "vmp is running out of memory; see `ulimit -v` and `ulimit -d`";
  // The kernel may kill at the limit with no warning, so half is left for saving.
  static const rlim_t cpu_seconds = LimitOn(RLIMIT_CPU);
  if (cpu_seconds != RLIM_INFINITY &&
      std::cmp_greater_equal(2 * std::clock() / CLOCKS_PER_SEC, cpu_seconds))
    return "vmp has used half of the CPU time that `ulimit -t` allows it";
  return "";
}

std::string Explain(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr)
    return "out of memory; see `ulimit -v` and `ulimit -d`";
  const auto* refusal = dynamic_cast<const std::system_error*>(&error);
  if (refusal != nullptr && refusal->code() == std::errc::resource_unavailable_try_again)
    return "cannot start a thread; see `ulimit -u` and `ulimit -v`";
  return error.what();
}

}  // namespace vmp::cli
