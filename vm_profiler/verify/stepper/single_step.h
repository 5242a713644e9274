#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "codemap/result.h"
#include "vm_profiler/context.h"
#include "vm_profiler/os/mapping.h"

// These switch single-stepping of the calling thread on and off. The first step is at the
// instruction after the call to start, and the last is at the return from stop. Stop returns
// whether the thread was stepping.
//
// Each CPU writes them in its own assembly, since the two have no instruction in common: x86-64
// flips its trap flag, while AArch64 has none and starts by a breakpoint that its handler
// recognizes.
extern "C" void vmp_internal_start_stepping();
extern "C" bool vmp_internal_stop_stepping();

namespace vmp::internal {

// Calls a listener before each instruction that the constructing thread steps. On x86-64 it misses
// the instruction after a system call, where the CPU does not trap.
class SingleStepper {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // Runs in a signal handler. Returns whether to go on stepping.
    virtual bool OnStep(const Context& context) = 0;
  };

  // Fails if the process has another SingleStepper.
  static Result<std::unique_ptr<SingleStepper>> Create(Listener& listener);
  SingleStepper(const SingleStepper&) = delete;
  SingleStepper& operator=(const SingleStepper&) = delete;
  ~SingleStepper();

  // Why stepping must stop before the instruction that a thread is about to run. Empty if it need
  // not. Async-signal-safe.
  static std::string_view WhyStepIsUnsafe(const Registers& registers, bool is_system_call);

 private:
  SingleStepper() = default;
};

// Prepares for stepping any thread that a signal has interrupted. `on_step` runs in a signal
// handler, and returns whether to go on. The SIGTRAP handler is never removed, and passes on the
// program's own traps.
Status InstallStepHandler(bool (*on_step)(const Context&));
// These three are async-signal-safe. A thread cannot be stepped if it blocks SIGTRAP, or if the
// program has installed its own handler for that.
bool CanStep(const Context& interrupted);
bool IsStepping(const Context& interrupted);
void StartStepping(const Context& interrupted);

// The return addresses of the calling function and its callers, as the C++ runtime's unwinder sees
// them. It stops at code that it has no unwind data for.
std::vector<Address> ReturnAddressesFromRuntime();

}  // namespace vmp::internal
