#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "vm_profiler/os/mapping.h"

namespace vmp::internal {
namespace {

Result<Mapping> Map(size_t size, int flags, int descriptor) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags | MAP_PRIVATE | MAP_NORESERVE,
                     descriptor, 0);
  if (start == MAP_FAILED) return SystemError("cannot map memory");
  return Mapping({static_cast<uint8_t*>(start), size});
}

}  // namespace

Error SystemError(const std::string& what) {
  const int number = errno;
  const char* const limit = number == EMFILE ? "; see `ulimit -n`" : "";
  return {ErrorCode::kSystem, what + ": " + std::generic_category().message(number) + limit};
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

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace vmp::internal
