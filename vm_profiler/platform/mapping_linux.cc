#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <system_error>
#include <utility>

#include "vm_profiler/platform/mapping.h"

namespace vmp::internal {
namespace {

Result<Mapping> Map(size_t size, int flags, int descriptor) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags | MAP_PRIVATE | MAP_NORESERVE,
                     descriptor, 0);
  if (start == MAP_FAILED) return SystemError("cannot map memory");
  return Mapping({static_cast<uint8_t*>(start), size});
}

// The kernel refuses to write to a pipe from memory that cannot be read.
bool CopyThroughPipe(Address from, std::span<uint8_t> to) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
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

Error SystemError(const std::string& what) {
  const int number = errno;
  return {ErrorCode::kSystem, what + ": " + std::generic_category().message(number)};
}

Result<Mapping> Mapping::OfFile(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return SystemError("cannot open " + path);
  struct stat status{};
  fstat(descriptor, &status);  // On failure the size stays zero, which cannot be mapped.
  Result<Mapping> mapping = Map(static_cast<size_t>(status.st_size), 0, descriptor);
  close(descriptor);
  return mapping;
}

Result<Mapping> Mapping::Anonymous(size_t size) { return Map(size, MAP_ANONYMOUS, -1); }

bool TryCopyMemory(Address from, std::span<uint8_t> to) {
  const iovec local{to.data(), to.size()};
  const iovec remote{from.As<void>(), to.size()};
  // By the thread's id, since the first thread may have exited.
  const ssize_t copied = process_vm_readv(gettid(), &local, 1, &remote, 1, 0);
  // Emulators and some kernels lack the call.
  if (copied < 0 && errno == ENOSYS) return CopyThroughPipe(from, to);
  return std::cmp_equal(copied, to.size());
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace vmp::internal
