#pragma once

#include <vector>

#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

enum class Activity : uint8_t { kUserCode, kSystemCall, kWaiting };

// Tells what a suspended thread was doing from its program counter, since the system will not say
// cheaply. A thread in the kernel shows the stub through which it went there.
class SystemCalls {
 public:
  // It may wait for the loader's lock. ntdll.dll is at the same address in every process, so the
  // result serves for any.
  SystemCalls();

  // It takes no lock and allocates nothing, if `process` does not.
  Activity ActivityAt(Address pc, const MemoryReader& process) const;

 private:
  std::vector<Address> waits_;
};

}  // namespace vmp::internal
