#include <ctime>

#include "codemap/address.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/raw_syscall_linux.h"
#include "vm_profiler/sources/signal/interrupt_source.h"

namespace vmp::internal {
namespace {

class PosixTimer final : public InterruptSource {
 public:
  explicit PosixTimer(const Schedule& schedule)
      : times_{ToTimespec(schedule.period), ToTimespec(schedule.first_period)} {}
  PosixTimer(const PosixTimer&) = delete;
  PosixTimer& operator=(const PosixTimer&) = delete;
  ~PosixTimer() override {
    if (exists_) timer_delete(timer_);
  }

  Status Create(clockid_t clock, const Schedule& schedule) {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = schedule.signal;
    event.sigev_value.sival_ptr = this;
    event._sigev_un._tid = static_cast<pid_t>(Raw(schedule.thread.id));
    exists_ = timer_create(clock, &event, &timer_) == 0;
    if (!exists_) return SystemError("cannot create a timer");
    return {};
  }

  void Start() override { timer_settime(timer_, 0, &times_, nullptr); }

  bool Acknowledge(const siginfo_t& info) override {
    return info.si_code == SI_TIMER && info.si_value.sival_ptr == this;
  }

 private:
  itimerspec times_;
  timer_t timer_{};
  bool exists_ = false;
};

}  // namespace

Result<std::unique_ptr<InterruptSource>> MakeTimer(Clock clock,
                                                   const InterruptSource::Schedule& schedule) {
  auto timer = std::make_unique<PosixTimer>(schedule);
  const Status created =
      timer->Create(clock == Clock::kWall ? CLOCK_MONOTONIC : schedule.thread.cpu_clock, schedule);
  if (!created.ok()) return created.error();
  return std::unique_ptr<InterruptSource>(std::move(timer));
}

}  // namespace vmp::internal
