#pragma once

#include "vm_profiler/outside/caused_files.h"
#include "vm_profiler/outside/continuity.h"
#include "vm_profiler/outside/followed_process.h"

namespace vmp::internal {

// The processes that are being followed. It hands over each one's profile when that process's
// program ends, and when a window does. One thread at a time. Times are monotonic.
class ProcessTable {
 public:
  using Deliver = std::function<void(Continuity, Profile)>;
  using Processes = std::map<ProcessId, std::unique_ptr<FollowedProcess>>;

  ProcessTable(const Plan& plan, Problems& problems, Deliver deliver)
      : plan_(plan), problems_(problems), deliver_(std::move(deliver)) {}

  const Processes& all() const { return processes_; }
  FollowedProcess* Find(ProcessId id) const;
  bool is_recording() const { return is_recording_; }
  void SetRecording(bool is_recording, nanoseconds now);

  // Each of these three first ends whatever program the process had. The first two give the process
  // one thread, and the last gives it none.
  FollowedProcess& AddForked(ProcessId id, const FollowedProcess& parent, nanoseconds now);
  FollowedProcess& AddProgram(ProcessId id, std::string program, nanoseconds now);
  FollowedProcess& AddRunning(ProcessId id, const TaskStatus& status);
  void End(ProcessId id, nanoseconds now);
  void EndWindow(nanoseconds now);

  const CausedFiles& caused_files() const { return caused_files_; }
  // Of the programs that have ended.
  nanoseconds time_recorded() const { return time_recorded_; }

 private:
  FollowedProcess& Add(ProcessId id, std::string program, nanoseconds now);
  nanoseconds FileTimeOf(nanoseconds time) const;
  void DeliverWindow(FollowedProcess& process, nanoseconds now);
  void ExplainTimeWithoutStack(FollowedProcess& process);

  const Plan& plan_;
  Problems& problems_;
  const Deliver deliver_;
  CausedFiles caused_files_;
  MappedFiles files_;
  Processes processes_;
  bool is_recording_ = false;
  nanoseconds window_began_ = MonotonicTime();
  // The system's clock can jump, so it is read only once.
  const std::chrono::system_clock::time_point monotonic_epoch_ =
      std::chrono::system_clock::now() - window_began_;
  nanoseconds time_recorded_{};
  nanoseconds time_without_stack_{};
};

}  // namespace vmp::internal
