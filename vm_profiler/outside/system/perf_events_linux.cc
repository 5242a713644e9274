#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <bit>
#include <limits>

#include "vm_profiler/outside/system/perf_events.h"
#include "vm_profiler/outside/system/perf_records.h"
#include "vm_profiler/outside/system/refusals.h"
#include "vm_profiler/outside/system/user_registers.h"

namespace vmp::internal {
namespace {

constexpr ThreadId kThisThread{0};
constexpr int kAnyCpu = -1;

perf_event_attr Attributes(uint64_t counter, PerfEvents::Begins begins) {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = counter;
  attributes.exclude_kernel = 1;
  attributes.exclude_hv = 1;
  attributes.disabled = begins != PerfEvents::Begins::kNow ? 1 : 0;
  attributes.enable_on_exec = begins == PerfEvents::Begins::kAtExec ? 1 : 0;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  return attributes;
}

perf_event_attr Idle() { return Attributes(PERF_COUNT_SW_DUMMY, PerfEvents::Begins::kWhenEnabled); }

FileDescriptor Open(const perf_event_attr& attributes, ThreadId thread, int cpu) {
  return FileDescriptor(static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, Raw(thread), cpu, -1, PERF_FLAG_FD_CLOEXEC)));
}

bool IsAllowed(const auto& change) {
  perf_event_attr attributes = Idle();
  change(attributes);
  return Open(attributes, kThisThread, kAnyCpu).is_open();
}

size_t PageSize() { return static_cast<size_t>(getpagesize()); }

}  // namespace

void PerfEvent::SetEnabled(bool enabled) const {
  for (const FileDescriptor& event : descriptors_)
    ioctl(event.number(), enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

std::vector<PerfEventId> PerfEvent::ids() const {
  std::vector<PerfEventId> ids;
  for (const FileDescriptor& event : descriptors_)
    ioctl(event.number(), PERF_EVENT_IOC_ID, &ids.emplace_back());
  return ids;
}

uint64_t PerfEvent::CountLost() const {
  uint64_t lost = 0;
  for (const FileDescriptor& event : descriptors_) {
    std::array<uint64_t, 2> count_and_lost{};
    if (read(event.number(), count_and_lost.data(), sizeof count_and_lost) > 0)
      lost += count_and_lost[1];
  }
  return lost;
}

Result<std::unique_ptr<PerfEvents>> PerfEvents::Create(bool for_samples, Inbox& inbox) {
  if (!IsAllowed([](perf_event_attr&) {}))
    return Error{ErrorCode::kSystem, ExplainPerfRefusal(errno, ThisProcessId())};
  std::unique_ptr<PerfEvents> events(new PerfEvents(inbox));
  events->ProbeFeatures();

  // The rings count against limits on locked memory, so take the largest that are allowed.
  constexpr size_t kMostInAll = size_t{64} << 20;
  constexpr size_t kSmallest = size_t{128} << 10;
  const size_t share = kMostInAll / static_cast<size_t>(sysconf(_SC_NPROCESSORS_CONF));
  size_t bytes =
      std::clamp(std::bit_floor(share), 4 * kSmallest, (for_samples ? 32 : 4) * kSmallest);
  for (; !events->MapRings(bytes); bytes /= 2) {
    if (bytes > kSmallest) continue;
    return Error{ErrorCode::kSystem,
                 "too little memory may be locked for the rings of perf events. Raise ulimit -l, "
                 "or kernel.perf_event_mlock_kb with sysctl"};
  }
  events->stop_signal_ = FileDescriptor(eventfd(0, EFD_CLOEXEC));
  events->thread_ = std::jthread(std::bind_front(&PerfEvents::DrainWhenWoken, events.get()));
  return events;
}

PerfEvents::~PerfEvents() {
  thread_.request_stop();
  eventfd_write(stop_signal_.number(), 1);
}

void PerfEvents::ProbeFeatures() {
  may_sample_kernel_ = IsAllowed([](perf_event_attr& event) { event.exclude_kernel = 0; });
  has_build_ids_ = IsAllowed([](perf_event_attr& event) { event.build_id = 1; });
  has_removal_on_exec_ = IsAllowed([](perf_event_attr& event) { event.remove_on_exec = 1; });
  has_lost_counts_ =
      IsAllowed([](perf_event_attr& event) { event.read_format = PERF_FORMAT_LOST; });
}

bool PerfEvents::MapRings(size_t bytes) {
  rings_.clear();
  ring_bytes_ = bytes;
  perf_event_attr attributes = Idle();
  attributes.watermark = 1;
  attributes.wakeup_watermark = static_cast<uint32_t>(bytes / 4);
  for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    FileDescriptor owner = Open(attributes, kThisThread, cpu);
    if (!owner.is_open() && errno == ENODEV) continue;  // That CPU is offline.
    const size_t size = PageSize() + bytes;
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, owner.number(), 0);
    if (memory == MAP_FAILED) return false;
    rings_.push_back({static_cast<uint32_t>(cpu), std::move(owner),
                      Mapping({static_cast<uint8_t*>(memory), size})});
  }
  return true;
}

std::optional<PerfEvent> PerfEvents::OpenOnEachCpu(perf_event_attr attributes,
                                                   ThreadId thread) const {
  attributes.inherit = 1;
  if (has_lost_counts_) attributes.read_format = PERF_FORMAT_LOST;
  PerfEvent event;
  for (const Ring& ring : rings_) {
    const FileDescriptor& opened =
        event.descriptors_.emplace_back(Open(attributes, thread, static_cast<int>(ring.cpu)));
    if (!opened.is_open() ||
        ioctl(opened.number(), PERF_EVENT_IOC_SET_OUTPUT, ring.owner.number()) != 0)
      return std::nullopt;
  }
  return event;
}

std::optional<PerfEvent> PerfEvents::Track(ThreadId thread, Begins begins, bool switches) const {
  perf_event_attr attributes = Attributes(PERF_COUNT_SW_DUMMY, begins);
  attributes.sample_type = TrailerFields();
  attributes.sample_id_all = 1;
  attributes.task = attributes.comm = attributes.comm_exec = 1;
  attributes.mmap = attributes.mmap2 = 1;
  attributes.build_id = has_build_ids_ ? 1 : 0;
  attributes.context_switch = switches ? 1 : 0;
  return OpenOnEachCpu(attributes, thread);
}

std::optional<PerfEvent> PerfEvents::Sample(ThreadId thread, Begins begins, nanoseconds period,
                                            size_t copy_size) const {
  perf_event_attr attributes = Attributes(PERF_COUNT_SW_TASK_CLOCK, begins);
  attributes.exclude_kernel = may_sample_kernel_ ? 0 : 1;
  attributes.sample_period = static_cast<uint64_t>(period.count());
  attributes.sample_type = SampleFields();
  attributes.sample_regs_user = PerfRegisterMask();
  attributes.sample_stack_user = static_cast<uint32_t>(copy_size);
  return OpenOnEachCpu(attributes, thread);
}

// A signal that was raised in the kernel would cut system calls short, so the kernel is excluded
// even for root.
std::optional<PerfEvent> PerfEvents::Signal(ThreadId thread, Begins begins, nanoseconds period,
                                            int signal) const {
  perf_event_attr attributes = Attributes(PERF_COUNT_SW_TASK_CLOCK, begins);
  attributes.sample_period = static_cast<uint64_t>(period.count());
  attributes.remove_on_exec = has_removal_on_exec_ ? 1 : 0;
  PerfEvent event;
  const int opened = event.descriptors_.emplace_back(Open(attributes, thread, kAnyCpu)).number();
  const f_owner_ex owner{F_OWNER_TID, static_cast<pid_t>(Raw(thread))};
  if (opened < 0 || fcntl(opened, F_SETOWN_EX, &owner) != 0 ||
      fcntl(opened, F_SETSIG, signal) != 0 || fcntl(opened, F_SETFL, O_ASYNC) != 0)
    return std::nullopt;
  return event;
}

void PerfEvents::Drain() {
  const std::lock_guard lock(drain_mutex_);
  for (Ring& ring : rings_) Drain(ring);
}

void PerfEvents::Drain(Ring& ring) {
  constexpr size_t kLargestBacklog = size_t{256} << 20;
  auto& control = *reinterpret_cast<perf_event_mmap_page*>(ring.memory.bytes().data());
  const std::span<const uint8_t> data = ring.memory.bytes().subspan(PageSize());
  const uint64_t head = __atomic_load_n(&control.data_head, __ATOMIC_ACQUIRE);
  const uint64_t first_tail = control.data_tail;
  for (uint64_t tail = first_tail; tail != head;) {
    // Records are aligned, so a header never wraps around.
    const std::span<const uint8_t> up_to_end = data.subspan(tail % data.size());
    const size_t size = reinterpret_cast<const perf_event_header*>(up_to_end.data())->size;
    std::span<const uint8_t> record = up_to_end.first(std::min(size, up_to_end.size()));
    if (record.size() < size) {
      wrapped_record_.resize(size);
      std::ranges::copy(data.first(size - record.size()),
                        std::ranges::copy(record, wrapped_record_.begin()).out);
      record = wrapped_record_;
    }
    if (auto report = ParsePerfRecord(record, inbox_.backlog_bytes() < kLargestBacklog)) {
      if (report->time == nanoseconds(0)) report->time = ring.last_time;
      ring.last_time = report->time;
      report->cpu = ring.cpu;
      inbox_.Add(std::move(*report));
    }
    tail += size;
    __atomic_store_n(&control.data_tail, tail, __ATOMIC_RELEASE);
  }
  // The head is read again, since the ring may also have filled while this thread was held up.
  constexpr size_t kLargestRecord = std::numeric_limits<decltype(perf_event_header::size)>::max();
  const uint64_t most_used = __atomic_load_n(&control.data_head, __ATOMIC_ACQUIRE) - first_tail;
  if (most_used + kLargestRecord > data.size())
    inbox_.Add({.time = ring.last_time, .what = RingFilled{}});
}

void PerfEvents::DrainWhenWoken(const std::stop_token& stop) {
  std::vector<pollfd> awaited = {{stop_signal_.number(), POLLIN}};
  for (const Ring& ring : rings_) awaited.push_back({ring.owner.number(), POLLIN});
  while (!stop.stop_requested()) {
    poll(awaited.data(), awaited.size(), -1);
    Drain();
  }
}

}  // namespace vmp::internal
