#pragma once

#include <csignal>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "codemap/result.h"
#include "vm_profiler/context.h"
#include "vm_profiler/platform/mapping.h"

// These switch stepping of the calling thread on and off. The first step is at the instruction
// after the call. The last is at the callee's return. Stop says whether the thread was stepping.
extern "C" void vmp_internal_start_stepping();
extern "C" bool vmp_internal_stop_stepping();

namespace vmp::internal {

// Calls a listener before each instruction that the constructing thread steps. x86-64 does not trap
// at the one after a system call.
class SingleStepper {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // In a signal handler. Returns whether to go on stepping.
    virtual bool OnStep(const Context& context) = 0;
  };

  // One at a time in a process.
  static Result<std::unique_ptr<SingleStepper>> Create(Listener& listener);
  SingleStepper(const SingleStepper&) = delete;
  SingleStepper& operator=(const SingleStepper&) = delete;
  ~SingleStepper();

  // For a thread that is about to make a system call: why stepping must not go on, if so.
  // Async-signal-safe.
  static std::string_view WhySystemCallIsUnsafe(const Registers& registers);

 private:
  SingleStepper() = default;
};

// For stepping any thread that a signal has interrupted. `on_step` runs in a signal handler, and
// returns whether to go on. The handler stays for good, and passes on other traps.
Status InstallStepHandler(bool (*on_step)(const Context&));
// These are async-signal-safe. A thread cannot be stepped if it blocks the trap, or if the program
// has taken that over.
bool CanStep(const Context& interrupted);
bool IsStepping(const Context& interrupted);
void StartStepping(const Context& interrupted);

// The return addresses of the calling function and its callers, as the C++ runtime's unwinder sees
// them. It stops at code that it has no unwind data for.
std::vector<Address> ReturnAddressesFromRuntime();

}  // namespace vmp::internal
