// The memory that `vmp record` shares with the processes that it profiles.
//
// They send it their samples ten times a second, and it names the code and writes the files. So a
// profile survives whatever ends a process, and nothing slow runs in one as it exits. After
// start-up a process needs no descriptor or path to reach it.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "codemap/result.h"
#include "vm_profiler/verify/bursts.h"

namespace vmp::cli {

// Holds a path that opens the channel.
inline constexpr const char* kChannelVariable = "VMP_RECORD_CHANNEL";
// Stands for the name of a thread that the program has not named through the profiler.
inline constexpr std::string_view kUnnamedThread = "\n";

// A message is one of these bytes, and then an encoded profile.
enum class MessageKind : char { kFirstOfProgram = 'f', kLater = 'l', kBeforeExec = 'x' };

// How every agent is to sample.
struct Settings {
  Clock clock = Clock::kCpu;
  uint32_t hz = 1000;
  uint64_t allocation_interval = 0;              // Zero for none.
  std::optional<internal::BurstOptions> bursts;  // With these, it verifies instead.
};

// A number that threads, or processes, can wait on. Async-signal-safe.
class Signpost {
 public:
  uint32_t Get() const { return value_; }
  void Set(uint32_t value);
  void Increment();
  // May return early.
  void WaitWhile(uint32_t value, std::chrono::nanoseconds timeout) const;

 private:
  std::atomic<uint32_t> value_{0};
};

// Invariant: `mutex_` guards the mailbox. A sender raises `used_` last, so what a killed one leaves
// behind is whole.
class Channel {
 public:
  // For the launcher. Both last until it exits.
  struct Created {
    Channel* channel;
    std::string path;
  };
  static Result<Created> Create(const Settings& settings, bool paused);
  static Result<Channel*> Open(const std::string& path);
  // The channel of a launcher, or of the one that a process descends from.
  static Result<Channel*> OpenForProcess(pid_t process);

  // Counts the message as dropped if there is no room.
  void Send(std::string_view message);
  std::vector<std::string> Receive();

  void SetPaused(bool pause);
  // Tells the agents that nobody is listening any more.
  void Close();
  bool is_open() const;

  // For an agent. Only the first problem is kept.
  void ReportProblem(std::string_view problem);
  std::string problem();

  Settings settings;
  pid_t launcher = 0;
  std::atomic<pid_t> program{0};
  std::atomic<bool> paused{false};
  Signpost changes;         // Goes up when an agent has something to do.
  Signpost program_paused;  // What the first process's agent has done about `paused`.
  std::atomic<uint32_t> agent_count{0};
  std::atomic<uint32_t> dropped_messages{0};

 private:
  class Lock;

  pthread_mutex_t mutex_{};
  std::atomic<bool> closed_{false};
  std::array<char, 256> problem_{};
  size_t used_ = 0;
  std::array<char, size_t{64} << 20> mailbox_;  // Pages that are never reached cost nothing.
};

}  // namespace vmp::cli
