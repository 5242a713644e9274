// Everything that `vmp` learns of a program arrives as a dated report, from the kernel or from an
// agent. `vmp` replays the reports in order of time. So it walks each sample by the code that the
// process had at that moment, however late it gets to the sample.
#pragma once

#include <atomic>
#include <mutex>
#include <variant>

#include "vm_profiler/context.h"
#include "vm_profiler/target/mapped_files.h"

namespace vmp::internal {

// The kernel's number for a perf event. One that was inherited reports that of its original.
enum class PerfEventId : uint64_t {};

struct StackSampled {
  enum class Has : uint8_t {
    kStack,
    kNoUserState,  // The thread was exiting, or in the middle of exec.
    kForeignCpu,   // It is a 32-bit program.
    kLostStack,    // `vmp` was too far behind to keep it.
  };

  PerfEventId event{};
  Has has = Has::kStack;
  bool is_in_kernel = false;
  bool fills_copy = false;     // There was more stack, or other memory, than was asked for.
  Registers registers;         // In user space.
  std::vector<uint8_t> stack;  // From the stack pointer up.
};

struct ThreadStarted {
  ProcessId parent_process{};  // It differs from the thread's own if that is a new process.
  ThreadId parent_thread{};
};
struct ThreadRenamed {
  std::string name;
  bool is_exec = false;
};
struct ThreadEnded {};
struct ThreadSwitched {
  bool is_now_on_cpu = false;
};
// The kernel had no room for these. They may be of any kind, and of any process.
struct RecordsLost {
  uint64_t count = 0;
};
// A ring may have run out of room. The kernel says so itself only with the next record that it puts
// in that ring, and there is none if the program has moved to another CPU for good.
struct RingFilled {};
struct AgentSpoke {
  std::string event;
};

struct Report {
  nanoseconds time{};  // Monotonic.
  ProcessId process{};
  ThreadId thread{};
  uint32_t cpu = 0;  // Only from the kernel.
  // The large ones are boxed, since context switches may come by the million.
  std::variant<ThreadSwitched, std::unique_ptr<StackSampled>, std::unique_ptr<CodeMapping>,
               ThreadStarted, ThreadRenamed, ThreadEnded, RecordsLost, RingFilled, AgentSpoke>
      what;
};

// Holds reports until their turn comes. Any thread may call it.
class Inbox {
 public:
  void Add(Report report);
  size_t backlog_bytes() const { return backlog_bytes_; }

  // Removes the reports up to `time`, and returns them in order. Every source must have been
  // drained since that time. Whatever caused one of the reports is then among them, or came before.
  std::vector<Report> TakeUpTo(nanoseconds time);

 private:
  std::mutex mutex_;
  std::vector<Report> reports_;
  std::atomic<size_t> backlog_bytes_{0};
};

}  // namespace vmp::internal
