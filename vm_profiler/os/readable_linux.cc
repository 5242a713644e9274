#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <utility>

#include "vm_profiler/os/raw_syscall_linux.h"
#include "vm_profiler/os/readable.h"

namespace vmp::internal {
namespace {

ssize_t ReadProcess(pid_t process, Address from, std::span<uint8_t> to) {
  const iovec local{to.data(), to.size()};
  const iovec remote{from.As<void>(), to.size()};
  return process_vm_readv(process, &local, 1, &remote, 1, 0);
}

// rt_sigprocmask reads its set of signals before it checks what to do with it. So a call that asks
// for no valid action changes nothing, and fails with EFAULT only if that word cannot be read. The
// kernel would take address zero to mean that there is no set.
bool IsWordReadable(Address word) {
  constexpr int kNoAction = -1;
  return RawSyscall(SYS_rt_sigprocmask, kNoAction, word.value(), 0, kWordSize) != -EFAULT;
}

// The last resort, in a process that may not even make a pipe.
bool CopyAfterChecking(Address from, std::span<uint8_t> to) {
  if (ReadableSize({from, to.size()}) != to.size()) return false;
  std::memcpy(to.data(), from.As<const void>(), to.size());
  return true;
}

// The kernel refuses to write to a pipe from memory that cannot be read.
bool CopyThroughPipe(Address from, std::span<uint8_t> to) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return CopyAfterChecking(from, to);
  while (!to.empty()) {
    const ssize_t size = write(ends[1], from.As<void>(), std::min<size_t>(to.size(), PIPE_BUF));
    if (size <= 0 || read(ends[0], to.data(), static_cast<size_t>(size)) != size) break;
    from = from + size;
    to = to.subspan(static_cast<size_t>(size));
  }
  for (const int end : ends) close(end);
  return to.empty();
}

}  // namespace

bool TryCopyMemory(Address from, std::span<uint8_t> to) {
  // The process is named by this thread's id, since its first thread may have exited.
  const ssize_t copied = ReadProcess(gettid(), from, to);
  // Emulators and some kernels lack the call, and sandboxes deny it.
  if (copied < 0 && errno != EFAULT) return CopyThroughPipe(from, to);
  return std::cmp_equal(copied, to.size());
}

void CopyMemoryOrZeros(Address from, std::span<uint8_t> to) {
  const iovec local{to.data(), to.size()};
  const iovec remote{from.As<void>(), to.size()};
  const int64_t copied =
      RawSyscall(SYS_process_vm_readv, RawSyscall(SYS_gettid), &local, 1, &remote, 1, 0);
  std::fill(to.begin() + std::max<int64_t>(copied, 0), to.end(), 0);
}

bool TryCopyMemoryOf(ProcessId process, Address from, std::span<uint8_t> to) {
  return std::cmp_equal(ReadProcess(static_cast<pid_t>(process), from, to), to.size());
}

size_t ReadableSize(AddressRange range) {
  size_t size = 0;
  while (size < range.size) {
    const size_t to_next_page =
        kSmallestPageSize - (range.start + size).value() % kSmallestPageSize;
    const Address next_page = range.start + size + to_next_page;
    // A word that lies across two pages answers for both.
    if (range.size - size > to_next_page && IsWordReadable(next_page - kWordSize / 2)) {
      size += to_next_page + kSmallestPageSize;
    } else if (IsWordReadable(next_page - kWordSize)) {
      size += to_next_page;
    } else {
      break;
    }
  }
  return std::min(size, range.size);
}

}  // namespace vmp::internal
