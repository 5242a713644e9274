#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <charconv>
#include <filesystem>
#include <ranges>

#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/outside/system/proc.h"
#include "vm_profiler/target/process_linux.h"

namespace vmp::internal {
namespace {

// These are read at every sample, which is too often for a stream. One read gives the whole file.
std::string ReadSmallFile(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 8192> text;
  const ssize_t size = read(file.number(), text.data(), text.size());
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::string DirectoryOf(ProcessId process, ThreadId thread) {
  return internal::DirectoryOf(process) + "/task/" + std::to_string(Raw(thread));
}

std::vector<std::string_view> Words(std::string_view text, char separator = ' ') {
  std::vector<std::string_view> words;
  for (const auto word : std::views::split(text, separator)) {
    if (!word.empty()) words.emplace_back(word.begin(), word.end());
  }
  return words;
}

// Text that is no number gives zero.
template <typename Number = int64_t>
Number ToNumber(std::string_view text) {
  const bool is_hex = text.starts_with("0x");
  Number number = 0;
  std::from_chars(text.begin() + (is_hex ? 2 : 0), text.end(), number, is_hex ? 16 : 10);
  return number;
}

// The file is "ID (NAME) STATE PARENT ...", and the name may hold anything.
std::optional<TaskStatus> ParseStat(std::string_view text) {
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (open == std::string_view::npos || close == std::string_view::npos) return std::nullopt;
  const std::vector<std::string_view> fields = Words(text.substr(close + 1));
  constexpr size_t kFlags = 6;
  constexpr size_t kStartTime = 19;
  constexpr int64_t kExitingFlag = 4;
  if (fields.size() <= kStartTime) return std::nullopt;
  const nanoseconds tick = nanoseconds(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK);
  return TaskStatus{.name = std::string(text.substr(open + 1, close - open - 1)),
                    .is_running = fields[0] == "R",
                    .is_stopped = fields[0] == "T",
                    .has_exited = (ToNumber(fields[kFlags]) & kExitingFlag) != 0,
                    .parent = ProcessId{ToNumber(fields[1])},
                    .started_at = tick * ToNumber(fields[kStartTime])};
}

std::vector<std::string_view> ValuesOf(std::string_view status, std::string_view name) {
  const size_t line = status.find('\n' + std::string(name) + ':');
  if (line == std::string_view::npos) return {};
  const std::string_view rest = status.substr(line + name.size() + 2);
  return Words(rest.substr(0, rest.find('\n')), '\t');
}

// None if the process is ending, and so has no root any more.
std::optional<bool> HasOurRoot(const std::string& directory) {
  for (const std::string link : {"/root", "/ns/mnt"}) {
    struct stat its{};
    struct stat ours{};
    if (stat((directory + link).c_str(), &its) != 0)
      return errno == EACCES || errno == EPERM ? std::optional(true) : std::nullopt;
    if (stat(("/proc/self" + link).c_str(), &ours) == 0 &&
        (its.st_dev != ours.st_dev || its.st_ino != ours.st_ino))
      return false;
  }
  return true;
}

}  // namespace

std::vector<ProcessId> ListProcesses() {
  std::vector<ProcessId> processes;
  std::error_code failed;
  for (std::filesystem::directory_iterator entry("/proc", failed); !failed && entry != end(entry);
       entry.increment(failed)) {
    if (const int64_t id = ToNumber(entry->path().filename().native()))
      processes.push_back(ProcessId{id});
  }
  return processes;
}

// The process's own file would add up figures for all of its threads.
std::optional<TaskStatus> StatusOf(ProcessId process) {
  return StatusOf(process, ThreadId{Raw(process)});
}

std::optional<TaskStatus> StatusOf(ProcessId process, ThreadId thread) {
  return ParseStat(ReadSmallFile(DirectoryOf(process, thread) + "/stat"));
}

std::optional<SchedulerCounts> SchedulerCountsOf(ProcessId process, ThreadId thread) {
  const std::string text = ReadSmallFile(DirectoryOf(process, thread) + "/schedstat");
  const std::vector<std::string_view> fields = Words(text);
  if (fields.size() < 3) return std::nullopt;
  return SchedulerCounts{nanoseconds(ToNumber(fields[0])), ToNumber<uint64_t>(fields[2])};
}

std::optional<int64_t> StatusField(ProcessId process, std::string_view name) {
  const std::string status = ReadSmallFile(DirectoryOf(process) + "/status");
  const std::vector<std::string_view> values = ValuesOf(status, name);
  return values.empty() ? std::nullopt : std::optional(ToNumber(values[0]));
}

// The file is "running", or else it ends in the stack pointer and the program counter.
std::optional<Registers> RegistersOfSleeper(ProcessId process, ThreadId thread) {
  const std::string text = ReadSmallFile(DirectoryOf(process, thread) + "/syscall");
  const std::vector<std::string_view> fields = Words(text);
  if (fields.size() < 3) return std::nullopt;
  Registers registers;
  registers.set_pc(Address(ToNumber<uintptr_t>(fields.back())));
  registers.Set(cpu::kStackPointer, Address(ToNumber<uintptr_t>(fields[fields.size() - 2])));
  return registers.pc() != Address() ? std::optional(registers) : std::nullopt;
}

// The C library keeps a thread's list of robust mutexes at the top of that thread's stack, unless
// it is the process's first. The child of a fork may have been made by a thread of either kind, and
// all that hints at which is a guard page.
std::optional<std::vector<AddressRange>> FirstStackOf(ProcessId process, ThreadId thread) {
  Address robust_list;
  size_t size = 0;
  if (syscall(SYS_get_robust_list, Raw(thread), &robust_list, &size) != 0) return std::nullopt;
  const bool is_first = Raw(thread) == Raw(process);
  std::vector<AddressRange> stacks;
  MappedRange previous;
  ForEachMappingIn(DirectoryOf(process, thread), [&](const MappedRange& mapped) {
    const bool has_guard = !previous.is_readable && previous.range.end() == mapped.range.start;
    if (mapped.range.Contains(robust_list) && (has_guard || !is_first))
      stacks.push_back({mapped.range.start, robust_list - mapped.range.start});
    // This one grows downwards.
    if (mapped.path == "[stack]" && is_first)
      stacks.push_back({previous.range.end(), mapped.range.end() - previous.range.end()});
    previous = mapped;
    return true;
  });
  return previous.range.size > 0 ? std::optional(stacks) : std::nullopt;
}

std::optional<ListingScope> ListingScopeOf(ProcessId process) {
  const std::string directory = DirectoryOf(process);
  const std::string status = ReadSmallFile(directory + "/status");
  const std::vector<std::string_view> users = ValuesOf(status, "Uid");
  const std::vector<std::string_view> ids = ValuesOf(status, "NSpid");
  const std::optional<bool> has_our_root = HasOurRoot(directory);
  if (users.size() < 2 || !has_our_root) return std::nullopt;
  return ListingScope{.root = *has_our_root ? "" : directory + "/root",
                      .own_id = ids.empty() ? process : ProcessId{ToNumber(ids.back())},
                      .user = ToNumber<uint32_t>(users[1])};
}

std::optional<int64_t> KernelSetting(std::string_view name) {
  const std::string text = ReadSmallFile("/proc/sys/" + std::string(name));
  return text.empty() ? std::nullopt : std::optional(ToNumber(text));
}

}  // namespace vmp::internal
