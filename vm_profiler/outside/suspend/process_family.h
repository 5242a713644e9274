#pragma once

#include <functional>
#include <list>
#include <map>

#include "vm_profiler/outside/suspend/recorded_process.h"
#include "vm_profiler/sources/suspend/rounds.h"

namespace vmp::internal {

// Records a process and its descendants. One thread at a time.
class ProcessFamily {
 public:
  struct Options {
    RecordedProcess::Settings settings;
    std::function<void(Profile)> deliver;  // Is given each process's part of each window.
    std::function<void(std::string)> complain;
  };

  ProcessFamily(std::unique_ptr<OtherProcess> first, Options options);

  // Begins to sample. Until then, it only follows the processes.
  void Start();

  // Does whatever is due, and returns when it should next be called.
  nanoseconds Poll();

  bool IsFollowing(ProcessId id) const;
  bool is_any_alive() const { return !live_.empty(); }

  void EndWindow();
  void Finish();

 private:
  void Survey();
  void FindChildren();
  void Follow(std::unique_ptr<OtherProcess> process);
  void Deliver(RecordedProcess& process, nanoseconds now);

  const Options options_;
  const SystemCalls system_calls_;
  std::list<RecordedProcess> live_;
  // When each process that has been followed was created. A child may outlive its parent.
  std::map<ProcessId, uint64_t> created_at_;
  // Why each of these children could not be opened. It is tried again for as long as it lives,
  // since Wine calls a process 32-bit while it is being created.
  std::map<ProcessId, std::string> refusals_;

  std::optional<Rounds> rounds_;  // None until the start.
  nanoseconds next_survey_at_{};
  nanoseconds window_began_ = MonotonicTime();
  bool has_surveyed_ = false;  // Since the start.
};

}  // namespace vmp::internal
