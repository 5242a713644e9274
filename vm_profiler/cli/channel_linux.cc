#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>

#include "vm_profiler/cli/channel.h"

namespace vmp::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMemoryName = "vmp-record";

Error SystemFailure(const std::string& what) {
  return {ErrorCode::kSystem, what + ": " + std::generic_category().message(errno)};
}

void* Map(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || status.st_size != sizeof(Channel)) return nullptr;
  void* memory = mmap(nullptr, sizeof(Channel), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, sizeof(Channel), MADV_DONTDUMP);
  return memory;
}

// Zero if there is none.
pid_t ParentOf(const fs::path& process) {
  std::ifstream status(process / "status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:")) return std::stoi(line.substr(5));
  }
  return 0;
}

}  // namespace

void Signpost::Set(uint32_t value) {
  value_ = value;
  syscall(SYS_futex, &value_, FUTEX_WAKE, INT_MAX);
}

void Signpost::Increment() {
  ++value_;
  syscall(SYS_futex, &value_, FUTEX_WAKE, INT_MAX);
}

void Signpost::WaitWhile(uint32_t value, std::chrono::nanoseconds timeout) const {
  const timespec time{timeout.count() / std::nano::den, timeout.count() % std::nano::den};
  if (timeout.count() > 0) syscall(SYS_futex, &value_, FUTEX_WAIT, value, &time);
}

// Gives up after a second, since the holder may be a stopped process.
class Channel::Lock {
 public:
  explicit Lock(Channel& channel) : mutex_(channel.mutex_) {
    timespec deadline{};
    clock_gettime(CLOCK_REALTIME, &deadline);
    ++deadline.tv_sec;
    const int result = pthread_mutex_timedlock(&mutex_, &deadline);
    held_ = result == 0 || (result == EOWNERDEAD && pthread_mutex_consistent(&mutex_) == 0);
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    if (held_) pthread_mutex_unlock(&mutex_);
  }
  bool held() const { return held_; }

 private:
  pthread_mutex_t& mutex_;
  bool held_ = false;
};

Result<Channel::Created> Channel::Create(const Settings& settings, bool paused) {
  const int descriptor = memfd_create(std::string(kMemoryName).c_str(), MFD_CLOEXEC);
  void* memory =
      descriptor >= 0 && ftruncate(descriptor, sizeof(Channel)) == 0 ? Map(descriptor) : nullptr;
  if (memory == nullptr) return SystemFailure("cannot create shared memory");
  fchmod(descriptor, S_IRUSR | S_IWUSR);

  auto* channel = new (memory) Channel;
  channel->settings = settings;
  channel->launcher = getpid();
  channel->paused = paused;
  channel->program_paused.Set(paused ? 1 : 0);
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&channel->mutex_, &attributes);
  return Created{channel,
                 "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(descriptor)};
}

Result<Channel*> Channel::Open(const std::string& path) {
  // The launcher may be gone, and its id in use by another process.
  std::error_code ignored;
  if (!fs::read_symlink(path, ignored).string().starts_with("/memfd:" + std::string(kMemoryName))) {
    return Error{ErrorCode::kNotFound, path + " is not a recording"};
  }
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return SystemFailure("cannot open " + path);
  void* memory = Map(descriptor);
  close(descriptor);
  if (memory == nullptr)
    return Error{ErrorCode::kSystem, "the recording is of another version of vmp"};
  return static_cast<Channel*>(memory);
}

Result<Channel*> Channel::OpenForProcess(pid_t process) {
  const std::string name = "process " + std::to_string(process);
  for (pid_t next = process; next > 0;) {
    const fs::path directory = "/proc/" + std::to_string(next);
    struct stat status{};
    const bool exists = stat(directory.c_str(), &status) == 0;
    if (next == process && !exists) return Error{ErrorCode::kNotFound, "there is no " + name};
    if (next == process && status.st_uid != geteuid())
      return InvalidArgument(name + " belongs to another user");
    if (!exists || status.st_uid != geteuid()) break;
    std::error_code failed;
    for (fs::directory_iterator entry(directory / "fd", failed); !failed && entry != fs::end(entry);
         entry.increment(failed)) {
      if (Result<Channel*> channel = Open(entry->path()); channel.ok()) return channel;
    }
    next = ParentOf(directory);
  }
  return Error{ErrorCode::kNotFound, name + " is not running under 'vmp record'"};
}

void Channel::Send(std::string_view message) {
  const Lock lock(*this);
  const size_t size = message.size();
  if (!lock.held() || sizeof size + size > mailbox_.size() - used_) {
    ++dropped_messages;
    return;
  }
  std::memcpy(&mailbox_[used_], &size, sizeof size);
  message.copy(&mailbox_[used_ + sizeof size], size);
  std::atomic_signal_fence(std::memory_order_release);
  used_ += sizeof size + size;
}

std::vector<std::string> Channel::Receive() {
  const Lock lock(*this);
  if (!lock.held()) return {};
  std::vector<std::string> messages;
  // A program with a stray pointer may have written anything here.
  std::string_view rest(mailbox_.data(), std::min(std::exchange(used_, 0), mailbox_.size()));
  for (size_t size = 0; rest.size() >= sizeof size;
       rest.remove_prefix(sizeof size + messages.back().size())) {
    std::memcpy(&size, rest.data(), sizeof size);
    messages.emplace_back(rest.substr(sizeof size, size));
  }
  return messages;
}

void Channel::SetPaused(bool pause) {
  paused = pause;
  changes.Increment();
}

void Channel::Close() {
  closed_ = true;
  changes.Increment();
}

bool Channel::is_open() const { return !closed_ && (kill(launcher, 0) == 0 || errno == EPERM); }

void Channel::ReportProblem(std::string_view problem) {
  if (const Lock lock(*this); lock.held() && problem_[0] == '\0')
    problem.copy(problem_.data(), problem_.size());
}

std::string Channel::problem() {
  const Lock lock(*this);
  return {problem_.data(), strnlen(problem_.data(), problem_.size())};
}

}  // namespace vmp::cli
