#pragma once

#include <csignal>

#include "vm_profiler/cli/record.h"
#include "vm_profiler/os/file_descriptor.h"

namespace vmp::cli {

// The signal state that `vmp` was started with, and that the program is to get.
struct InheritedSignals {
  sigset_t mask;
  sighandler_t child_action;
};

// A child process that waits to run the command until `vmp` is ready to watch it. If this is
// destroyed before that, the child exits.
class Launch {
 public:
  // `program` is the command's file. With a `channel_path`, it gets the agent that the options call
  // for. Call it while this process has only one thread.
  static Result<Launch> Prepare(const RecordOptions& options, const std::string& program,
                                const std::string& channel_path, const InheritedSignals& signals);

  pid_t child() const { return child_; }
  // Returns once the child has called exec, or has failed to.
  void Release();

 private:
  Launch(pid_t child, internal::FileDescriptor socket)
      : child_(child), socket_(std::move(socket)) {}

  pid_t child_;
  internal::FileDescriptor socket_;
};

// Ends this process as a child with this status from waitpid did. It returns the exit status if
// that child was not ended by a signal.
int EndAs(int wait_status);

}  // namespace vmp::cli
