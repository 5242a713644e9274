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

constexpr int kPrivate = MAP_PRIVATE | MAP_NORESERVE;
constexpr int kAnonymous = kPrivate | MAP_ANONYMOUS;

Mapping Adopt(void* start, size_t size) {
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
  return TryOpenFile(file.number(), static_cast<size_t>(status.st_size), /*is_writable=*/true);
}

// This hides the mapping from perf. perf 6 takes the lowest mapping of a library for the loaded
// one, so it could not unwind by DWARF through a library that we had mapped again. The kernel tells
// perf of each mmap, but not of mremap. So the file is moved onto an anonymous mapping, and then a
// brief anonymous mapping at its old address replaces it in perf's records.
Mapping Mapping::TryOpenFile(int descriptor, size_t size, bool is_writable) {
  const int protection = is_writable ? PROT_READ | PROT_WRITE : PROT_READ;
  void* const first = mmap(nullptr, size, protection, kPrivate, descriptor, 0);
  if (first == MAP_FAILED) return {};
  Mapping moved = Adopt(mmap(nullptr, size, PROT_NONE, kAnonymous, -1, 0), size);
  if (moved.bytes().empty() ||
      mremap(first, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, moved.bytes().data()) == MAP_FAILED)
    return Adopt(first, size);
  const Mapping cover = Adopt(mmap(first, size, PROT_NONE, kAnonymous, -1, 0), size);
  return moved;
}

Mapping Mapping::TryAnonymous(size_t size) {
  return Adopt(mmap(nullptr, size, PROT_READ | PROT_WRITE, kAnonymous, -1, 0), size);
}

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
