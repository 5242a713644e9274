// What /proc says of other processes. Each function gives nothing once its subject has ended.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "vm_profiler/context.h"
#include "vm_profiler/os/jit_files.h"

namespace vmp::internal {

struct TaskStatus {
  std::string name;
  bool is_running = false;  // Or waiting for a CPU.
  bool is_stopped = false;  // By a signal.
  bool has_exited = false;  // Or is on its way out.
  ProcessId parent{};
  nanoseconds started_at{};  // Since the system booted.
};

struct SchedulerCounts {
  nanoseconds cpu_time{};  // It lags by up to a tick while the thread is on a CPU.
  uint64_t times_run = 0;

  bool operator==(const SchedulerCounts&) const = default;
};

std::vector<ProcessId> ListProcesses();
std::optional<TaskStatus> StatusOf(ProcessId process);
std::optional<TaskStatus> StatusOf(ProcessId process, ThreadId thread);
std::optional<SchedulerCounts> SchedulerCountsOf(ProcessId process, ThreadId thread);
// Returns the first number after `name`, such as "Tgid", in the process's status file.
std::optional<int64_t> StatusField(ProcessId process, std::string_view name);
// Returns the program counter and the stack pointer of a thread that is asleep. The kernel keeps no
// other register where it can be read without stopping the thread.
std::optional<Registers> RegistersOfSleeper(ProcessId process, ThreadId thread);

// Returns the ranges that may hold the stack which a thread began with. There is none for a thread
// that the C library did not start, such as one of Go's.
std::optional<std::vector<AddressRange>> FirstStackOf(ProcessId process, ThreadId thread);

// Gives every member but `began_at`.
std::optional<ListingScope> ListingScopeOf(ProcessId process);

// Returns the value of a file under /proc/sys, such as "kernel/perf_event_paranoid".
std::optional<int64_t> KernelSetting(std::string_view name);

}  // namespace vmp::internal
