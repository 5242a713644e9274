#pragma once

#include <memory>

#include "vm_profiler/channel/channel.h"
#include "vm_profiler/cli/record.h"

namespace vmp::cli {

// What `vmp record` or `vmp verify` does while the program runs. One and the same thread calls it,
// with SIGCHLD blocked, and calls Poll and CollectChildren whenever that signal arrives.
class Capture {
 public:
  struct Subject {
    pid_t process;
    bool is_launched;  // It is our child, and is waiting to call exec.
    Channel& channel;
    std::function<void(int wait_status)> on_ended;  // Only for one that was launched.
  };

  static Result<std::unique_ptr<Capture>> ForRecording(const RecordOptions& options,
                                                       Subject subject);
  static std::unique_ptr<Capture> ForVerifying(const RecordOptions& options, Subject subject);
  // It waits until all has been written.
  virtual ~Capture() = default;

  // Returns how long it can be until the next call.
  virtual std::chrono::nanoseconds Poll() = 0;
  virtual void CollectChildren() = 0;
  // Call this before stopping this process, so that none of the program's threads is left waiting.
  virtual void LetThreadsGo() {}
  virtual bool is_first_process_alive() const = 0;
  virtual bool is_any_process_alive() const = 0;

  virtual void EndWindow() = 0;
  // Lets go of the program and writes the results. `time_used` is the CPU time that the program is
  // known to have had while it was recorded. Only Poll and CollectChildren may be called after it.
  virtual void Finish(bool has_program_ended, std::chrono::nanoseconds time_used) = 0;
};

}  // namespace vmp::cli
