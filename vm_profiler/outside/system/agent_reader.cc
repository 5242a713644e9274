#include "vm_profiler/outside/system/agent_reader.h"

#include <csignal>

#include "codemap/eh_frame/byte_reader.h"
#include "vm_profiler/outside/system/proc.h"

namespace vmp::internal {
namespace {

using namespace std::chrono_literals;

// Past this, the threads that send allocations are made to wait. Time samples are never held back.
constexpr size_t kBacklogToHoldBackAt = size_t{32} << 20;

bool HasExited(ThreadId thread) {
  const std::optional<TaskStatus> status = StatusOf(ProcessId{Raw(thread)});
  // Where /proc hides other users' processes, only a signal can tell that one is there.
  return status
             ? status->has_exited
             : Raw(thread) < 0 || (kill(static_cast<pid_t>(Raw(thread)), 0) != 0 && errno == ESRCH);
}

ByteReader ReaderOf(std::string_view bytes) {
  return ByteReader({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
}

std::string_view AsText(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

std::optional<AgentEvent> AgentEvent::Parse(std::string_view bytes) {
  ByteReader reader = ReaderOf(bytes);
  AgentEvent event{reader.Read<EventHeader>()};
  for (size_t i = 0; i < event.header.part_count; ++i)
    event.parts.push_back(AsText(reader.Bytes(reader.Read<EventPartSize>())));
  if (!reader.at_end()) {
    const auto stack = reader.Read<StackHeader>();
    event.caller = stack.caller;
    event.packed_labels = AsText(reader.Bytes(stack.labels_size));
    event.stack = {stack.registers, stack.copied.start, reader.Bytes(stack.copied.size)};
    event.stack.records = reader.Bytes(bytes.size() - reader.position());
  }
  return reader.failed() ? std::nullopt : std::optional(std::move(event));
}

AgentReader::AgentReader(cli::EventRing& ring, Inbox& inbox, std::function<void()> request_pass)
    : reader_(ring), inbox_(inbox) {
  thread_ =
      std::jthread([this, request_pass = std::move(request_pass)](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          reader_.Sleep(100ms);
          const bool hold_back = inbox_.backlog_bytes() > kBacklogToHoldBackAt;
          if (hold_back) std::this_thread::sleep_for(1ms);
          Drain(hold_back);
          reader_.FreeLanesOfDeadWriters(HasExited);
          if (reader_.TakeRequestForPass() || hold_back) request_pass();
        }
      });
}

AgentReader::~AgentReader() {
  thread_.request_stop();
  reader_.Wake();
}

void AgentReader::BeginPass() {
  reader_.BeginPass();
  Drain(/*hold_back=*/false);
}

void AgentReader::Drain(bool hold_back) {
  const std::lock_guard lock(drain_mutex_);
  reader_.Drain(hold_back, [this](std::string bytes) {
    const auto header = ReaderOf(bytes).Read<EventHeader>();
    // An event that claims to be from the future would never have its turn.
    inbox_.Add({.time = std::min(header.time, MonotonicTime()),
                .process = header.process,
                .thread = header.thread,
                .what = AgentSpoke{std::move(bytes)}});
  });
}

}  // namespace vmp::internal
