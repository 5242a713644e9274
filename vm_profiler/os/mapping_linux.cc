#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/os/mapping.h"

namespace vmp::internal {
namespace {

Mapping Map(size_t size, int flags, int descriptor) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags | MAP_PRIVATE | MAP_NORESERVE,
                     descriptor, 0);
  return start != MAP_FAILED ? Mapping({static_cast<uint8_t*>(start), size}) : Mapping();
}

}  // namespace

Error SystemError(const std::string& what) {
  const int number = errno;
  const char* const limit = number == EMFILE ? "; see `ulimit -n`" : "";
  return {ErrorCode::kSystem, what + ": " + std::generic_category().message(number) + limit};
}

Mapping Mapping::TryFile(const char* path) {
  const FileDescriptor file(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file.is_open() || fstat(file.number(), &status) != 0) return {};
  return Map(static_cast<size_t>(status.st_size), 0, file.number());
}

Mapping Mapping::TryAnonymous(size_t size) { return Map(size, MAP_ANONYMOUS, -1); }

Result<Mapping> Mapping::OfFile(const std::string& path) {
  Mapping mapping = TryFile(path.c_str());
  if (mapping.bytes().empty()) return SystemError("cannot open " + path);
  return mapping;
}

Result<Mapping> Mapping::Anonymous(size_t size) {
  Mapping mapping = TryAnonymous(size);
  if (mapping.bytes().empty()) return SystemError("cannot map memory");
  return mapping;
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace vmp::internal
