#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "vm_profiler/channel/channel.h"
#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/os/mapping.h"

namespace vmp::cli {
namespace {

constexpr const char* kMemoryName = "vmp-record";

void* MapChannel(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || status.st_size != sizeof(Channel)) return nullptr;
  void* memory = mmap(nullptr, sizeof(Channel), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, sizeof(Channel), MADV_DONTDUMP);
  return memory;
}

}  // namespace

Result<Channel::Created> Channel::Create() {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(Channel)) {
    return Error{ErrorCode::kSystem, "cannot create shared memory: it needs `ulimit -f` to allow " +
                                         std::to_string((sizeof(Channel) >> 20) + 1) + " MiB"};
  }
  const int descriptor = memfd_create(kMemoryName, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  void* memory = descriptor >= 0 && ftruncate(descriptor, sizeof(Channel)) == 0
                     ? MapChannel(descriptor)
                     : nullptr;
  if (memory == nullptr) return internal::SystemError("cannot create shared memory");
  fchmod(descriptor, S_IRUSR | S_IWUSR);
  fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);

  auto* channel = new (memory) Channel;
  channel->events.Open();
  return Created{channel,
                 "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(descriptor)};
}

Result<Channel::Created> Channel::CreateUnshared() {
  void* memory =
      mmap(nullptr, sizeof(Channel), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return internal::SystemError("cannot create shared memory");
  auto* channel = new (memory) Channel;
  channel->events.Open();
  return Created{channel, ""};
}

Channel* Channel::Open(const char* path) {
  // Check where the path leads, since `vmp` may have exited and its process id been reused.
  constexpr std::string_view kPrefix = "/memfd:";
  std::array<char, 64> link{};
  if (readlink(path, link.data(), link.size() - 1) < 0) return nullptr;
  const std::string_view target = link.data();
  if (!target.starts_with(kPrefix) || !target.substr(kPrefix.size()).starts_with(kMemoryName))
    return nullptr;
  const internal::FileDescriptor memory(open(path, O_RDWR | O_CLOEXEC));
  return static_cast<Channel*>(MapChannel(memory.number()));
}

void Channel::SetPaused(bool pause) {
  paused = pause;
  changes.Increment();
  events.RequestPass();
}

void Channel::Close() {
  events.Close();
  changes.Increment();
}

}  // namespace vmp::cli
