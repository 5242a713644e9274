#include "vm_profiler/sources/suspend/system_calls.h"

#include <algorithm>
#include <array>

#include "vm_profiler/os/system_windows.h"

namespace vmp::internal {

SystemCalls::SystemCalls() {
  for (const char* name :
       {"NtDelayExecution", "NtRemoveIoCompletion", "NtRemoveIoCompletionEx",
        "NtSignalAndWaitForSingleObject", "NtWaitForAlertByThreadId", "NtWaitForKeyedEvent",
        "NtWaitForMultipleObjects", "NtWaitForSingleObject", "NtWaitForWorkViaWorkerFactory"})
    waits_.push_back(Address::Of(FindInNtdll<void>(name)));
}

// Each stub is 32 bytes long, and begins at a multiple of 16 with `mov r10, rcx; mov eax, NUMBER`.
// It enters the kernel in its second half.
Activity SystemCalls::ActivityAt(Address pc, const MemoryReader& process) const {
  using Start = std::array<uint8_t, 4>;
  constexpr Start kStartOfStub = {0x4c, 0x8b, 0xd1, 0xb8};
  constexpr size_t kHalf = 16;
  const Address stub = pc - pc.value() % kHalf - kHalf;
  if (std::ranges::count(waits_, stub) > 0) return Activity::kWaiting;
  // Only the page that the thread is running in is sure to stay mapped.
  constexpr size_t kPageSize = 4096;
  if (pc.value() % kPageSize < kHalf) return Activity::kUserCode;
  return ReadValue<Start>(process, stub) == kStartOfStub ? Activity::kSystemCall
                                                         : Activity::kUserCode;
}

}  // namespace vmp::internal
