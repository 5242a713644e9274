// Threads of any process, by their handles.
#pragma once

#include <string>
#include <vector>

#include "vm_profiler/os/system_windows.h"
#include "vm_profiler/os/threads.h"

namespace vmp::internal {

// The system adds to these a ThreadClock::kTick at a time, to whichever thread the tick finds
// running.
struct ThreadTimes {
  nanoseconds total() const { return user + kernel; }

  nanoseconds user{};
  nanoseconds kernel{};
};

// Takes no lock, and allocates nothing.
ThreadTimes TimesOf(HANDLE thread);

// What the thread was given by SetThreadDescription. It is empty if there is none.
std::string DescriptionOf(HANDLE thread);

// Zero if the thread cannot be asked.
Address TebOf(HANDLE thread);

// Whether the thread or the process has ended.
inline bool HasEnded(HANDLE object) { return WaitForSingleObject(object, 0) == WAIT_OBJECT_0; }

std::vector<ThreadId> ListThreadsOf(ProcessId process);

// The file of a process's program, or of a module of it, as PlainPath gives it.
std::string PathOfModule(HANDLE process, HMODULE module = nullptr);

// What ThisThreadSerial gives on that thread: the time at which it was created.
uint64_t SerialOf(HANDLE thread);

}  // namespace vmp::internal
