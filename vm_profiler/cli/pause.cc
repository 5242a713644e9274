#include "vm_profiler/cli/pause.h"

#include <sys/stat.h>

#include <filesystem>

#include "vm_profiler/channel/channel.h"
#include "vm_profiler/cli/record.h"
#include "vm_profiler/cli/say.h"
#include "vm_profiler/outside/system/proc.h"
#include "vm_profiler/target/process_linux.h"

namespace vmp::cli {
namespace {

using internal::ProcessId;

bool IsOurs(ProcessId process) {
  struct stat status{};
  return stat(DirectoryOf(process).c_str(), &status) == 0 && status.st_uid == geteuid();
}

// Returns null unless the process is a `vmp`.
Channel* ChannelOf(ProcessId process) {
  std::error_code failed;
  for (std::filesystem::directory_iterator entry(DirectoryOf(process) + "/fd", failed);
       !failed && entry != end(entry); entry.increment(failed)) {
    if (Channel* channel = Channel::Open(entry->path().c_str())) return channel;
  }
  return nullptr;
}

Result<Channel*> FindChannel(ProcessId process) {
  const std::string name = "process " + std::to_string(Raw(process));
  if (!StatusOf(process)) return Error{ErrorCode::kNotFound, "there is no " + name};
  // A `vmp` that has attached to the process is no ancestor of it.
  for (const ProcessId other : internal::ListProcesses()) {
    if (!IsOurs(other) || StatusOf(other).value_or(internal::TaskStatus()).name != "vmp") continue;
    Channel* channel = ChannelOf(other);
    if (channel != nullptr && channel->program == Raw(process) && channel->events.is_open())
      return channel;
  }
  if (!IsOurs(process)) return InvalidArgument(name + " belongs to another user");
  for (ProcessId next = process; IsOurs(next);
       next = StatusOf(next).value_or(internal::TaskStatus()).parent) {
    if (Channel* channel = ChannelOf(next)) return channel;
  }
  return Error{ErrorCode::kNotFound, name + " is not running under 'vmp record'"};
}

}  // namespace

int SetPaused(pid_t process, bool paused) {
  const Result<Channel*> found = FindChannel(ProcessId{process});
  if (!found.ok()) {
    Say(found.error().message);
    return kExitOwnFailure;
  }
  Channel& channel = *found.value();
  if (!channel.events.is_open()) {
    Say("that recording has ended");
    return kExitOwnFailure;
  }
  channel.SetPaused(paused);
  const uint32_t before = paused ? 0 : 1;
  channel.program_paused.WaitWhile(before, std::chrono::seconds(5));
  if (channel.program_paused.Get() == before)
    Say("the recording has not answered yet; is it stopped?");
  return 0;
}

}  // namespace vmp::cli
