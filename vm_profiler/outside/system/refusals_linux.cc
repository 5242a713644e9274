#include <fcntl.h>

#include <system_error>

#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/outside/system/proc.h"
#include "vm_profiler/outside/system/refusals.h"
#include "vm_profiler/target/process_linux.h"

namespace vmp::internal {
namespace {

// Perf events and ptrace make the same check of who owns a process as opening its mappings does.
std::optional<std::string> ExplainOwnership(ProcessId process) {
  const std::string maps = DirectoryOf(process) + "/maps";
  if (FileDescriptor(open(maps.c_str(), O_RDONLY | O_CLOEXEC)).is_open()) return std::nullopt;
  if (errno != EACCES) return "it has ended";
  if (StatusField(process, "Uid") != int64_t{geteuid()})
    return "it belongs to another user. Run vmp as that user, or as root (in a container, with "
           "CAP_SYS_PTRACE)";
  return "it is setuid, has changed its user, has capabilities, or has made itself not dumpable. "
         "Run vmp as root (in a container, with CAP_SYS_PTRACE)";
}

bool IsUnderSeccomp() { return StatusField(ThisProcessId(), "Seccomp").value_or(0) != 0; }

}  // namespace

std::string ExplainPerfRefusal(int error, ProcessId process) {
  if (error == EMFILE || error == ENFILE)
    return "vmp needs two descriptors for each thread and CPU, and has run out. Raise ulimit -Hn";
  if (error == EACCES || error == EPERM) {
    if (const auto why = ExplainOwnership(process)) return *why;
  }
  if (const int64_t paranoid = KernelSetting("kernel/perf_event_paranoid").value_or(0);
      error == EACCES && paranoid > 2) {
    return "kernel.perf_event_paranoid is " + std::to_string(paranoid) +
           ". Set it to 2 with sysctl, or give vmp CAP_PERFMON";
  }
  if (IsUnderSeccomp() && (error == EACCES || error == EPERM || error == ENOSYS)) {
    return "a seccomp filter denies perf_event_open. In a container, add --cap-add PERFMON or "
           "allow that call in its profile";
  }
  return "perf_event_open failed: " + std::generic_category().message(error);
}

std::string ExplainPtraceRefusal(int error, ProcessId process) {
  if (const auto why = ExplainOwnership(process)) return *why;
  if (const int64_t tracer = StatusField(process, "TracerPid").value_or(0))
    return "process " + std::to_string(tracer) + " is tracing it already. Detach that first";
  if (const int64_t scope = KernelSetting("kernel/yama/ptrace_scope").value_or(0);
      error == EPERM && scope > 0) {
    return "kernel.yama.ptrace_scope is " + std::to_string(scope) +
           ". Set it to 0 with sysctl, or give vmp CAP_SYS_PTRACE";
  }
  if (IsUnderSeccomp()) {
    return "a seccomp filter denies ptrace. In a container, add --cap-add SYS_PTRACE or allow that "
           "call in its profile";
  }
  return "ptrace failed: " + std::generic_category().message(error);
}

}  // namespace vmp::internal
