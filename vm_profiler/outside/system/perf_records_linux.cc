#include <linux/perf_event.h>

#include <bit>

#include "codemap/eh_frame/byte_reader.h"
#include "vm_profiler/outside/system/perf_records.h"
#include "vm_profiler/outside/system/user_registers.h"

namespace vmp::internal {
namespace {

struct Task {
  uint32_t process;
  uint32_t thread;
};
struct Trailer {
  Task task;
  uint64_t time;
};

Report ReportOf(Task task, uint64_t time) {
  return {nanoseconds(time), ProcessId{task.process}, ThreadId{task.thread}};
}

Report ParseSample(const perf_event_header& header, ByteReader& reader, bool keep_stack) {
  const auto [task, time] = reader.Read<Trailer>();
  auto sample = std::make_unique<StackSampled>();
  sample->event = reader.Read<PerfEventId>();
  sample->is_in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
  const auto abi = reader.Read<uint64_t>();
  std::array<uint64_t, 64> words{};
  for (int i = 0; abi != PERF_SAMPLE_REGS_ABI_NONE && i < std::popcount(PerfRegisterMask()); ++i)
    words[static_cast<size_t>(i)] = reader.Read<uint64_t>();
  sample->registers = FromPerfRegisters(words);

  // The copy takes its full size in the ring, and is followed by how much of that is valid.
  const std::span<const uint8_t> room = reader.Bytes(reader.Read<uint64_t>());
  const size_t size = room.empty() ? 0 : std::min(reader.Read<uint64_t>(), room.size());
  sample->fills_copy = size == room.size();
  if (abi == PERF_SAMPLE_REGS_ABI_32) {
    sample->has = StackSampled::Has::kForeignCpu;
  } else if (size == 0 && sample->is_in_kernel) {
    sample->has = StackSampled::Has::kNoUserState;
  } else if (keep_stack) {
    sample->stack.assign(room.begin(), room.first(size).end());
  } else {
    sample->has = StackSampled::Has::kLostStack;
  }
  Report report = ReportOf(task, time);
  report.what = std::move(sample);
  return report;
}

std::unique_ptr<CodeMapping> ParseMapping(const perf_event_header& header, ByteReader& reader) {
  auto mapping = std::make_unique<CodeMapping>();
  mapping->range = reader.Read<AddressRange>();
  mapping->file_offset = reader.Read<uint64_t>();
  constexpr size_t kIdentitySize = 24;
  ByteReader identity = reader.Take(kIdentitySize);
  if ((header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
    const std::span<const uint8_t> id = identity.Bytes(identity.Read<uint32_t>() & 0xff);
    mapping->build_id.assign(id.begin(), id.end());
  } else {
    identity.Read<uint64_t>();  // The device.
    mapping->inode = identity.Read<uint64_t>();
  }
  reader.Read<uint64_t>();  // The protection and the flags.
  // The kernel's own names, such as "//anon", begin with two slashes.
  if (const std::string_view path = reader.Text(); !path.starts_with("//")) mapping->path = path;
  return mapping;
}

}  // namespace

uint64_t TrailerFields() { return PERF_SAMPLE_TID | PERF_SAMPLE_TIME; }

uint64_t SampleFields() {
  return TrailerFields() | PERF_SAMPLE_ID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
}

std::optional<Report> ParsePerfRecord(std::span<const uint8_t> record, bool keep_stack) {
  ByteReader reader(record);
  const auto header = reader.Read<perf_event_header>();
  if (header.type == PERF_RECORD_SAMPLE) return ParseSample(header, reader, keep_stack);
  if (header.type == PERF_RECORD_LOST) {
    reader.Read<PerfEventId>();
    return Report{.what = RecordsLost{reader.Read<uint64_t>()}};
  }

  const auto [running, time] =
      ByteReader(record.last(std::min(record.size(), sizeof(Trailer)))).Read<Trailer>();
  Report report = ReportOf(running, time);
  switch (header.type) {
    case PERF_RECORD_SWITCH:
      report.what = ThreadSwitched{(header.misc & PERF_RECORD_MISC_SWITCH_OUT) == 0};
      break;
    case PERF_RECORD_MMAP2:
      reader.Read<Task>();
      report.what = ParseMapping(header, reader);
      break;
    case PERF_RECORD_COMM:
      report = ReportOf(reader.Read<Task>(), time);
      report.what = ThreadRenamed{std::string(reader.Text()),
                                  (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0};
      break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT: {
      const auto [process, parent_process, thread, parent_thread] =
          reader.Read<std::array<uint32_t, 4>>();
      report = ReportOf({process, thread}, time);
      report.what = ThreadEnded{};
      if (header.type == PERF_RECORD_FORK)
        report.what = ThreadStarted{ProcessId{parent_process}, ThreadId{parent_thread}};
      break;
    }
    default:
      return std::nullopt;
  }
  return reader.failed() ? std::nullopt : std::optional(std::move(report));
}

}  // namespace vmp::internal
