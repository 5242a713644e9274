#pragma once

#include <string>
#include <vector>

#include "codemap/result.h"
#include "vm_profiler/os/system_windows.h"
#include "vm_profiler/os/threads.h"

namespace vmp::cli {

// A program that has been created with our console, streams and environment. It does not run until
// it is released, and is ended if it never is.
class SuspendedProgram {
 public:
  static Result<SuspendedProgram> Create(const std::vector<std::string>& command);

  SuspendedProgram(SuspendedProgram&&) = default;
  ~SuspendedProgram();

  internal::ProcessId id() const { return internal::ProcessId{GetProcessId(process_.get())}; }
  void Release();

  // Returns its exit code.
  int Wait() const;

 private:
  SuspendedProgram(HANDLE process, HANDLE thread) : process_(process), thread_(thread) {}

  internal::Handle process_;
  internal::Handle thread_;  // Null once it has been released.
};

}  // namespace vmp::cli
