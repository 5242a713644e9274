#pragma once

#include <map>

#include "vm_profiler/outside/code/embedded_vms.h"
#include "vm_profiler/outside/code/remote_chains.h"
#include "vm_profiler/outside/suspend/other_process.h"
#include "vm_profiler/profile/recording.h"
#include "vm_profiler/sources/suspend/watched_thread.h"

namespace vmp::internal {

// Samples the threads of another process, walks each while it is suspended, and builds the
// profiles. One thread at a time.
class RecordedProcess {
 public:
  struct Settings {
    Clock clock = Clock::kWall;  // Or kCpuTimer.
    nanoseconds period{};
    bool keeps_code = false;
  };

  RecordedProcess(std::unique_ptr<OtherProcess> process, Settings settings,
                  nanoseconds window_began);

  const OtherProcess& process() const { return *process_; }

  // Catches up with the process's threads and images. It takes no sample before the first call.
  // `is_new` says that the time which the threads have used so far belongs to the recording.
  void Survey(bool is_new);

  void SampleEachThread(const SystemCalls& system_calls);

  // Accounts for the threads' last time, and lets go of them.
  void End() { threads_.clear(); }

  // Returns what was recorded since the last call, with native code unnamed and no start time.
  Profile TakeWindow(nanoseconds now);

 private:
  class Thread final : public InterruptListener {
   public:
    Thread(RecordedProcess& owner, ThreadId id);
    ~Thread() override { watched.Disarm(); }

    void OnInterrupt(const Context& context, nanoseconds weight) override;
    void OnKernelTime(const Context& context, nanoseconds time) override;
    void OnUnseenTime(Unseen reason, nanoseconds time) override;
    void OnFailure(const Error& error) override { Record().failure = error.message; }

    WatchedThread watched;
    std::string name;

   private:
    Profile::Thread& Record();
    void AddSample(const Context& context, nanoseconds weight, bool is_kernel_time);

    RecordedProcess& owner_;
    const uint64_t serial_;
    nanoseconds last_cpu_time_;
  };

  Recording NewRecording();
  void CatchUpWithImages();
  bool Fetch(Address address);
  WalkResult Walk(const Context& context, Address teb);

  const std::unique_ptr<OtherProcess> process_;
  const Settings settings_;
  CodeMap map_;
  ModuleTable modules_{*process_, map_, ModuleTable::Import::kOnDemand};
  EmbeddedVms vms_{*process_, map_};
  RemoteChains chains_{*process_};
  NamelessCode nameless_{*process_};
  std::vector<Frame> frames_{kDefaultMaxDepth};
  Recording recording_ = NewRecording();
  nanoseconds window_began_;
  std::map<ThreadId, Thread> threads_;
};

}  // namespace vmp::internal
