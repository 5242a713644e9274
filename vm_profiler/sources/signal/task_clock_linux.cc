#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "codemap/address.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/sources/signal/interrupt_source.h"

namespace vmp::internal {
namespace {

// Interrupts a thread through a perf event that counts the thread's CPU time.
//
// Mapping one page of the event keeps it alive without a descriptor. The descriptor is therefore
// closed at the first interrupt, once the regular period has been set. After that the event uses
// none of the host's descriptors, and survives a host that closes them all.
//
// Real-time signals need more care. They queue up while they are blocked, and when the queue is
// full the kernel sends SIGIO, which kills the process. For such a signal, the event may fire only
// a limited number of times, and the handler grants it more. That needs the descriptor to stay
// open.
class TaskClock final : public InterruptSource {
 public:
  explicit TaskClock(const Schedule& schedule)
      : thread_(schedule.thread.id),
        signal_(schedule.signal),
        period_(static_cast<uint64_t>(schedule.period.count())),
        signals_queue_(schedule.signal >= SIGRTMIN) {}
  TaskClock(const TaskClock&) = delete;
  TaskClock& operator=(const TaskClock&) = delete;
  ~TaskClock() override { CloseDescriptor(); }

  // Opens the event. Returns null on success, or else a description of what failed, with errno set.
  // Async-signal-safe.
  const char* Open(nanoseconds first_period) {
    perf_event_attr attributes{};
    attributes.size = sizeof attributes;
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_TASK_CLOCK;
    attributes.sample_period = static_cast<uint64_t>(first_period.count());
    attributes.disabled = 1;
    // A signal raised in the kernel would interrupt system calls, and kill a program in exec.
    attributes.exclude_kernel = 1;
    attributes.exclude_hv = 1;
    const auto thread = static_cast<pid_t>(Raw(thread_));
    descriptor_ = static_cast<int>(
        syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC));
    if (descriptor_ < 0) return "cannot open a perf event for the task clock";
    // Do not keep descriptor 0, 1 or 2. A daemon that has closed its standard streams expects to
    // get those numbers back when it next opens a file.
    if (const int low = descriptor_; low <= STDERR_FILENO) {
      descriptor_ = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
      syscall(SYS_close, low);
    }
    ioctl(descriptor_, PERF_EVENT_IOC_ID, &event_id_);

    const f_owner_ex owner{F_OWNER_TID, thread};
    if (fcntl(descriptor_, F_SETOWN_EX, &owner) != 0 ||
        fcntl(descriptor_, F_SETSIG, signal_) != 0 || fcntl(descriptor_, F_SETFL, O_ASYNC) != 0) {
      return "cannot have the task clock send a signal";
    }
    const auto page_size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    void* page = mmap(nullptr, page_size, PROT_READ, MAP_SHARED, descriptor_, 0);
    if (page != MAP_FAILED) page_ = Mapping({static_cast<uint8_t*>(page), page_size});

    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (static_cast<rlim_t>(descriptor_) < limit.rlim_cur / 2) return nullptr;
    errno = EMFILE;
    if (NeedsDescriptor()) return "the task clock would take too many descriptors";
    // Descriptors are scarce, so close this one now. That costs the random first period, since the
    // period cannot be changed later.
    ioctl(descriptor_, PERF_EVENT_IOC_PERIOD, &period_);
    ioctl(descriptor_, PERF_EVENT_IOC_ENABLE, 0);
    CloseDescriptor();
    return nullptr;
  }

  void Start() override {
    if (descriptor_ < 0) return;
    if (signals_queue_) {
      ioctl(descriptor_, PERF_EVENT_IOC_REFRESH, 2 * kSignalsPerGrant);
    } else {
      ioctl(descriptor_, PERF_EVENT_IOC_ENABLE, 0);
    }
  }

  bool Acknowledge(const siginfo_t& info) override {
    if (info.si_code != POLL_IN && info.si_code != POLL_HUP) return false;
    const bool is_first = ++signal_count_ == 1;
    const bool needs_grant = signals_queue_ && signal_count_ % kSignalsPerGrant == 0;
    if (descriptor_ < 0 || (!is_first && !needs_grant)) return true;

    if (!OwnsDescriptor()) {
      // The host has closed our descriptor. Unmap the page, which ends the old event, and open
      // another.
      page_ = {};
      if (Open(nanoseconds(period_)) == nullptr) Start();
    } else if (is_first) {
      ioctl(descriptor_, PERF_EVENT_IOC_PERIOD, &period_);
      // This signal may be left over from an earlier event, and so may have arrived before Start.
      // Enable the event now, while the descriptor is still open.
      if (!signals_queue_) Start();
    } else {
      ioctl(descriptor_, PERF_EVENT_IOC_REFRESH, kSignalsPerGrant);
    }
    if (!NeedsDescriptor()) CloseDescriptor();
    return true;
  }

  void Disown() override {
    if (OwnsDescriptor()) close(descriptor_);
  }

 private:
  static constexpr int kSignalsPerGrant = 16;

  bool NeedsDescriptor() const { return signals_queue_ || page_.bytes().empty(); }

  // The host may have closed the descriptor, and opened something else under its number.
  bool OwnsDescriptor() const {
    uint64_t id = 0;
    return descriptor_ >= 0 && ioctl(descriptor_, PERF_EVENT_IOC_ID, &id) == 0 && id == event_id_;
  }

  void CloseDescriptor() {
    // close() is a cancellation point, which could end the thread inside the handler. A raw system
    // call is not.
    if (OwnsDescriptor()) syscall(SYS_close, descriptor_.load());
    descriptor_ = -1;
  }

  ThreadId thread_;
  int signal_;
  uint64_t period_;
  bool signals_queue_;
  std::atomic<int> descriptor_ = -1;  // The handler may close it while Start is returning.
  uint64_t event_id_ = 0;
  uint64_t signal_count_ = 0;
  Mapping page_;
};

}  // namespace

Result<std::unique_ptr<InterruptSource>> MakeTaskClock(const InterruptSource::Schedule& schedule) {
  auto clock = std::make_unique<TaskClock>(schedule);
  if (const char* failure = clock->Open(schedule.first_period)) return SystemError(failure);
  return std::unique_ptr<InterruptSource>(std::move(clock));
}

}  // namespace vmp::internal
