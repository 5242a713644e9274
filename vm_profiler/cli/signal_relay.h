#pragma once

#include <chrono>
#include <csignal>
#include <functional>

#include "vm_profiler/cli/signal_witness.h"

namespace vmp::cli {

// Makes `vmp` stand for the program that it launched. A signal to `vmp` reaches the program once,
// and `vmp` stops when the program does, so that a shell sees it. Only the main thread may use it.
class SignalRelay {
 public:
  // Blocks all that Wait takes, and returns the earlier mask. Later threads inherit the new one.
  static sigset_t BlockSignals();

  // `before_stopping` is called whenever this process is about to stop.
  SignalRelay(SignalWitness witness, std::function<void()> before_stopping)
      : witness_(std::move(witness)), before_stopping_(std::move(before_stopping)) {}

  // Zero means that there is none to relay to: it has ended, or we only attached to it.
  void set_program(pid_t program) { program_ = program; }

  // Returns the signal that ended the wait, or zero.
  int Wait(std::chrono::nanoseconds timeout);

 private:
  bool IsMeantForProgram(const siginfo_t& info);
  int SignalThatStoppedProgram() const;
  void StopIfProgramHas();
  void Stop(int signal);

  SignalWitness witness_;
  const std::function<void()> before_stopping_;
  pid_t program_ = 0;
};

}  // namespace vmp::cli
