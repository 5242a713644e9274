#include "vm_profiler/agent/record/connection.h"

#include <sys/mman.h>
#include <unistd.h>

#include <charconv>

#include "vm_profiler/base/own_work_code.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/walk/copied_chains.h"

namespace vmp::cli::agent {
namespace {

using internal::PartOf;
using internal::ProcessId;

// The most that an event carries of a thread's stacks and records.
constexpr size_t kLargestStack = size_t{1} << 20;

// This lies in a page that every fork wipes, even one that runs no handler of ours.
struct ThisProcess {
  std::atomic<ProcessId> id;
  std::atomic<uint32_t> dropped_events;
  std::atomic<uint32_t> lost_stacks;
  std::atomic<bool> has_unread_stacks;
};

constinit Channel* channel = nullptr;
constinit ThisProcess* process = nullptr;
constinit ProcessId last_connected_id{};
constinit Settings own_settings;  // A copy, which no other process can change under us.

// The channel was opened through /proc, so that is where `vmp` looks processes up too.
bool HasSameIdInProc() {
  std::array<char, 16> link{};
  const ssize_t size = readlink("/proc/self", link.data(), link.size());
  pid_t id = 0;
  std::from_chars(link.data(), link.data() + std::max<ssize_t>(size, 0), id);
  return id == getpid();
}

// A place in a frame chain is described to `vmp` once, and only named by its id after that. So an
// audience must be a run of events that arrive in order and with none lost: those of one thread, of
// which a sample may overtake another kind. It also ends in time for `vmp` to forget old places.
uint64_t AudienceOf(const internal::EventHeader& header) {
  using internal::MixIn;
  const uint64_t sender =
      MixIn(MixIn(static_cast<uint64_t>(header.process), 0), static_cast<uint64_t>(header.thread));
  const auto era = static_cast<uint64_t>(header.time / internal::kLifeOfDescription);
  return MixIn(MixIn(MixIn(sender, header.kind == EventKind::kSample ? 1 : 0), era),
               process->lost_stacks);
}

class StackWriter final : public internal::CopyStream {
 public:
  StackWriter(EventRing::Writer& out, const StackToSend& stack) : out_(out), stack_(stack) {}

  // Returns the size of the copy.
  size_t Write(const internal::EventHeader& header) {
    if (stack_.is_wanted) {
      internal::StreamStack(stack_.context, stack_.stacks,
                            {stack_.thread_pointer, AudienceOf(header)}, kLargestStack, *this);
      process->has_unread_stacks.store(true, std::memory_order_relaxed);
    } else {
      Begin({});
    }
    return size_;
  }

  void Begin(AddressRange leaf) override {
    const auto& [context, stacks, thread_pointer, labels, caller, is_wanted] = stack_;
    out_.Write(PartOf(internal::StackHeader{context.registers, caller, labels.size(), leaf}));
    out_.Write({labels.data(), labels.size()});
  }

  void Append(AddressRange memory) override {
    out_.Write({memory.start.As<const char>(), memory.size});
    size_ += memory.size;
  }

  void AppendThroughKernel(AddressRange memory) override {
    out_.Write({memory.start.As<const char>(), memory.size}, EventRing::Source::kMayBeUnmapped);
    size_ += memory.size;
  }

 private:
  EventRing::Writer& out_;
  const StackToSend& stack_;
  size_t size_ = 0;
};

internal::EventHeader HeaderFor(ThreadId thread, EventKind kind) {
  return {.time = internal::MonotonicTime(),
          .process = process->id,
          .thread = thread,
          .dropped = process->dropped_events,
          .kind = kind};
}

}  // namespace

bool Connect() {
  const char* path = std::getenv(internal::kChannelVariable);
  if (path == nullptr || !HasSameIdInProc()) return false;
  channel = Channel::Open(path);
  if (channel == nullptr || channel->settings.bursts) return false;
  own_settings = channel->settings;
  Result<internal::Mapping> page = internal::Mapping::Anonymous(sizeof(ThisProcess));
  if (!page.ok()) return false;
  void* const memory = page->Release().data();
  madvise(memory, sizeof(ThisProcess), MADV_WIPEONFORK);
  last_connected_id = internal::ThisProcessId();
  process = new (memory) ThisProcess{last_connected_id};
  return IsConnected();
}

// getppid gives zero in the first process of a new PID namespace, so that one stays unconnected,
// and its descendants do too. This makes no call that a sandbox is likely to forbid.
std::optional<ProcessId> ReconnectAfterFork() {
  const ProcessId parent = std::exchange(last_connected_id, ProcessId{});
  new (process) ThisProcess{};
  if (parent == ProcessId{} || getppid() == 0) return std::nullopt;
  process->id = last_connected_id = internal::ThisProcessId();
  return IsConnected() ? std::optional(parent) : std::nullopt;
}

bool IsConnected() {
  return process != nullptr && process->id.load(std::memory_order_relaxed) != ProcessId{} &&
         channel->events.is_open();
}

bool IsConnectedProcess() { return IsConnected() && process->id == internal::ThisProcessId(); }

bool IsRecording() { return IsConnected() && !channel->paused.load(std::memory_order_relaxed); }

const Settings& settings() { return own_settings; }

VMP_OWN_WORK void Send(ThreadId thread, EventKind kind, std::span<const EventPart> parts,
                       const StackToSend* stack) {
  if (!IsConnected()) return;
  EventRing::Writer writer(channel->events, thread);
  const internal::EventHeader header = HeaderFor(thread, kind);
  writer.WriteHead(header, parts);
  if (stack != nullptr) StackWriter(writer, *stack).Write(header);
  if (writer.Finish() || !IsConnected()) return;
  ++process->lost_stacks;
  ++process->dropped_events;
  channel->events.NoteDroppedEvent();
}

std::optional<size_t> TrySendSample(ThreadId thread, const internal::SampleEvent& sample,
                                    const StackToSend& stack) {
  constexpr size_t kRoomForTheRest = 4096;
  const Address sp = stack.context.registers.sp();
  const AddressRange bounds = stack.stacks.own.bounds;
  const size_t likely_size =
      (bounds.Contains(sp) ? bounds.end() - sp : internal::kBytesOfUndeclaredStack) +
      kRoomForTheRest;
  EventRing::Writer writer(channel->events, thread, likely_size);
  // The copy would be wasted, and would count as having described its places.
  if (writer.has_failed()) return std::nullopt;
  const internal::EventHeader header = HeaderFor(thread, EventKind::kSample);
  writer.WriteHead(header, std::array{PartOf(sample)});
  const size_t size = StackWriter(writer, stack).Write(header);
  if (writer.Finish()) return size;
  ++process->lost_stacks;
  return std::nullopt;
}

void WakeVmp() {
  if (IsConnected()) channel->events.RequestPass();
}

void WaitForVmp() {
  if (IsConnected()) channel->events.WaitForPass();
}

void LetVmpCatchUp() {
  if (IsConnected() && own_settings.waits_for_vmp && process->has_unread_stacks.exchange(false))
    channel->events.WaitForPass();
}

}  // namespace vmp::cli::agent
