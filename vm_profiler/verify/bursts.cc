#include "vm_profiler/verify/bursts.h"

#include <list>
#include <random>
#include <thread>

#include "vm_profiler/native/process_code.h"
#include "vm_profiler/platform/single_step.h"
#include "vm_profiler/platform/threads.h"
#include "vm_profiler/profile/recording.h"
#include "vm_profiler/verify/burst.h"
#include "vm_profiler/verify/handler_memory.h"

namespace vmp::internal {
namespace {

// One thread's bursts.
//
// Invariant: whoever has set `is_busy_` owns the findings and the memory that they lie in. The
// thread's handlers own the rest, and never wait: they give up a burst instead.
class SteppedThread final : public InterruptListener {
 public:
  explicit SteppedThread(const BurstOptions& options) : options_(options) {}

  void OnInterrupt(const Context& context, nanoseconds /*weight*/) override {
    if (IsStepping(context)) return;
    // A signal handler of the program's has interrupted the burst, and may never return to it.
    if (burst_) EndBurst();
    if (ThisThreadCpuTime() < next_burst_at_ || !CanStep(context)) return;
    burst_.emplace(code_, stacks_, options_, burst_memory_.get());
    if (OnStep(context)) StartStepping(context);
  }

  bool OnStep(const Context& context) {
    if (!burst_) return false;
    if (burst_->OnStep(context)) return true;
    if (!is_busy_.exchange(true)) {
      JudgeBurst(burst_->trace(), findings_);
      is_busy_ = false;
    }
    EndBurst();
    return false;
  }

  // From any thread.
  void MoveFindingsTo(std::map<BurstFinding, int64_t>& all) {
    while (is_busy_.exchange(true)) std::this_thread::yield();
    for (const auto& [finding, count] : findings_) all[finding] += count;
    findings_.clear();
    is_busy_ = false;
  }

 private:
  void EndBurst() {
    burst_.reset();
    next_burst_at_ = ThisThreadCpuTime() + nanoseconds(std::uniform_int_distribution<int64_t>(
                                               0, 2 * nanoseconds(options_.gap).count())(random_));
  }

  const BurstOptions& options_;
  const CodeMap& code_ = ProcessCode::Get().map;
  const ThreadStacks& stacks_ = ThisThreadStacks();
  std::minstd_rand random_{static_cast<uint32_t>(MonotonicTime().count())};
  nanoseconds next_burst_at_{};
  HandlerMemory burst_memory_;
  std::optional<Burst> burst_;

  std::atomic<bool> is_busy_{false};
  HandlerMemory findings_memory_;
  BurstFindings findings_{findings_memory_.get()};
};

[[gnu::tls_model("initial-exec")]] constinit thread_local std::atomic<SteppedThread*> this_thread{
    nullptr};

class Bursts {
 public:
  // Never destroyed, so that a program may exit while it is being stepped.
  static Bursts& Get() {
    static auto* const instance = new Bursts;
    return *instance;
  }

  Status Start(const BurstOptions& options, int signal) {
    const std::lock_guard lock(mutex_);
    if (is_running_) return {};
    options_ = options;
    const auto on_step = [](const Context& context) {
      return this_thread != nullptr && this_thread.load()->OnStep(context);
    };
    if (Status installed = InstallStepHandler(on_step); !installed.ok()) return installed;
    if (const Result<Clock> clock = interrupter_.Start({.signal = signal}); !clock.ok())
      return clock.error();
    is_running_ = true;
    return {};
  }

  void Stop() {
    const std::lock_guard lock(mutex_);
    interrupter_.Stop();
    is_running_ = false;
  }

  Status AddThisThread() {
    const std::lock_guard lock(mutex_);
    if (this_thread != nullptr) return {};
    if (Status watched = exit_hook_.SetForThisThread(); !watched.ok()) return watched;
    this_thread = threads_.emplace_back(new SteppedThread(options_));
    return interrupter_.RegisterThisThread(*this_thread);
  }

  Profile TakeFindings() {
    const std::lock_guard lock(mutex_);
    for (SteppedThread* thread : threads_) thread->MoveFindingsTo(findings_);
    Recording recording(code_.map, code_.modules);
    Profile::Thread& thread = recording.AddThread({}, 0, "bursts");
    for (const auto& [finding, count] : std::exchange(findings_, {})) {
      const auto running = code_.map.Describe({finding.running});
      const Profile::LabelSet labels = {
          {"verdict", std::string(kVerdictNames[Raw(finding.verdict)])},
          {"code", std::string(running ? ToString(running->tier) : "unknown")},
          {"offset", ToHex(Raw(finding.offset))}};
      const std::array culprit = {
          SampledFrame{finding.culprit, finding.offset, Frame::Link::kExact}};
      thread.samples.push_back({.weight = count,
                                .stack = recording.AddWalk(culprit, WalkEnd::kRoot),
                                .labels = recording.AddLabelSet(labels)});
    }
    // Names are let go a whole call late, for the bursts that are under way.
    names_.EndPass();
    names_.BeginPass();
    recording.profile().process_id = ThisProcessId();
    return std::move(recording.profile());
  }

 private:
  void RemoveThisThread() {
    const std::lock_guard lock(mutex_);
    interrupter_.UnregisterThisThread();
    const std::unique_ptr<SteppedThread> thread(this_thread.exchange(nullptr));
    if (threads_.remove(thread.get()) > 0) thread->MoveFindingsTo(findings_);
  }

  // The other threads may have been in their handlers, so their memory is left alone.
  void RepairChild() {
    is_running_ = false;
    threads_.remove_if([](const SteppedThread* thread) { return thread != this_thread; });
    for (SteppedThread* thread : threads_) thread->MoveFindingsTo(findings_);
    findings_.clear();
  }

  ProcessCode& code_ = ProcessCode::Get();
  CodeMap::NameKeeper names_{code_.map};
  ThreadInterrupter interrupter_;
  ThreadExitHook exit_hook_{[] { Get().RemoveThisThread(); }};
  BurstOptions options_;
  bool is_running_ = false;
  std::list<SteppedThread*> threads_;
  std::map<BurstFinding, int64_t> findings_;
  ForkSafeMutex mutex_{ForkSafeMutex::Rank::kCollector, [this] { RepairChild(); }};
};

}  // namespace

Status StartBursts(const BurstOptions& options, int signal) {
  return Bursts::Get().Start(options, signal);
}

void StopBursts() { Bursts::Get().Stop(); }

Status AddThisThreadToBursts() { return Bursts::Get().AddThisThread(); }

Profile TakeBurstFindings() { return Bursts::Get().TakeFindings(); }

}  // namespace vmp::internal
