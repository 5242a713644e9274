#include "vm_profiler/verify/bursts.h"

#include <algorithm>
#include <random>
#include <thread>

#include "vm_profiler/os/threads.h"
#include "vm_profiler/profile/recording.h"
#include "vm_profiler/verify/burst.h"
#include "vm_profiler/verify/handler_memory.h"
#include "vm_profiler/verify/stepper/single_step.h"

namespace vmp::internal {

// One thread's bursts.
//
// Invariant: whoever has set `is_busy_` owns the findings and the memory that they lie in. The
// thread's handlers own the rest, and never wait: they give up a burst instead.
class BurstVerifier::SteppedThread final : public InterruptListener {
 public:
  explicit SteppedThread(BurstVerifier& verifier) : verifier_(verifier) {}

  BurstVerifier& verifier() const { return verifier_; }

  void OnInterrupt(const Context& context, nanoseconds /*weight*/) override {
    if (IsStepping(context)) return;
    // A signal handler of the program's has interrupted the burst, and may never return to it.
    if (burst_) EndBurst();
    if (ThisThreadCpuTime() < next_burst_at_ || !CanStep(context)) return;
    if (tracer_ != nullptr) tracer_->code().Expire();
    burst_.emplace(verifier_.discovery_, tracer_.get(), stacks_, verifier_.options_,
                   burst_memory_.get());
    if (OnStep(context)) StartStepping(context);
  }

  bool OnStep(const Context& context) {
    if (!burst_) return false;
    if (burst_->OnStep(context)) return true;
    if (!is_busy_.exchange(true)) {
      JudgeBurst(burst_->trace(), findings_);
      Add(burst_->trace().frames_by_provenance, frames_);
      is_busy_ = false;
    }
    EndBurst();
    return false;
  }

  // From any thread.
  void MoveFindingsTo(Findings& all) {
    while (is_busy_.exchange(true)) std::this_thread::yield();
    for (const auto& [finding, count] : findings_) all.steps[finding] += count;
    Add(std::exchange(frames_, {}), all.frames);
    findings_.clear();
    is_busy_ = false;
  }

 private:
  static void Add(const ProvenanceCounts& counts, ProvenanceCounts& sum) {
    std::ranges::transform(counts, sum, sum.begin(), std::plus());
  }

  void EndBurst() {
    burst_.reset();
    next_burst_at_ =
        ThisThreadCpuTime() + nanoseconds(std::uniform_int_distribution<int64_t>(
                                  0, 2 * nanoseconds(verifier_.options_.gap).count())(random_));
  }

  BurstVerifier& verifier_;
  const ThreadStacks& stacks_ = ThisThreadStacks();
  std::minstd_rand random_{static_cast<uint32_t>(MonotonicTime().count())};
  nanoseconds next_burst_at_{};
  const Tracer::Owner tracer_ =
      Tracer::Create(verifier_.discovery_.target(), Tracer::Samples::kLive);
  HandlerMemory burst_memory_;
  std::optional<Burst> burst_;

  std::atomic<bool> is_busy_{false};
  HandlerMemory findings_memory_;
  BurstFindings findings_{findings_memory_.get()};
  ProvenanceCounts frames_{};
};

[[gnu::tls_model("initial-exec")]] constinit thread_local std::atomic<BurstVerifier::SteppedThread*>
    BurstVerifier::this_thread_{nullptr};

BurstVerifier::BurstVerifier(Discovery& discovery, const BurstOptions& options)
    : discovery_(discovery),
      options_(options),
      exit_hook_([](void* /*verifier*/) { this_thread_.load()->verifier().RemoveThisThread(); }),
      names_(discovery.map()) {}

Status BurstVerifier::Start(int signal) {
  const std::lock_guard lock(mutex_);
  if (is_running_) return {};
  const auto on_step = [](const Context& context) {
    return this_thread_ != nullptr && this_thread_.load()->OnStep(context);
  };
  if (Status installed = InstallStepHandler(on_step); !installed.ok()) return installed;
  if (const Result<Clock> clock = interrupter_.Start({.signal = signal}); !clock.ok())
    return clock.error();
  is_running_ = true;
  return {};
}

void BurstVerifier::Stop() {
  const std::lock_guard lock(mutex_);
  interrupter_.Stop();
  is_running_ = false;
}

Status BurstVerifier::AddThisThread() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_forked_, false)) {
    interrupter_.UnregisterThisThread();
    this_thread_ = nullptr;
  }
  if (this_thread_ != nullptr) return {};
  this_thread_ = threads_.emplace_back(new SteppedThread(*this));
  if (Status watched = exit_hook_.SetForThisThread(this); !watched.ok()) return watched;
  return interrupter_.RegisterThisThread(*this_thread_);
}

Profile BurstVerifier::TakeFindings() {
  const std::lock_guard lock(mutex_);
  for (SteppedThread* thread : threads_) thread->MoveFindingsTo(findings_);
  const Findings found = std::exchange(findings_, {});
  Recording recording(discovery_.map(), discovery_.modules());
  Profile::Thread& thread = recording.AddThread({}, 0, "bursts");
  const auto add = [&](int64_t count, CodeLocation culprit, const Profile::LabelSet& labels) {
    const SampledFrame frame{culprit.region, culprit.offset, Frame::Link::kExact,
                             Provenance::kNone};
    thread.samples.push_back({.weight = count,
                              .stack = recording.AddWalk({&frame, 1}, WalkEnd::kRoot),
                              .labels = recording.AddLabelSet(labels)});
  };
  for (const auto& [finding, count] : found.steps) {
    const auto running = discovery_.map().Describe({finding.running});
    add(count, {finding.culprit, finding.offset},
        {{"verdict", std::string(kVerdictNames[Raw(finding.verdict)])},
         {"code", std::string(running ? ToString(running->tier) : "nameless")},
         {"offset", ToHex(Raw(finding.offset))}});
  }
  for (size_t i = 0; i < found.frames.size(); ++i) {
    if (found.frames[i] == 0) continue;
    add(static_cast<int64_t>(found.frames[i]), {},
        {{std::string(kProvenanceLabel), std::string(NameOf(static_cast<Provenance>(i)))}});
  }
  // Names are let go one whole call late, since bursts that are under way may still need them.
  names_.EndPass();
  names_.BeginPass();
  recording.profile().process_id = Raw(discovery_.target().id());
  return std::move(recording.profile());
}

void BurstVerifier::RemoveThisThread() {
  const std::lock_guard lock(mutex_);
  interrupter_.UnregisterThisThread();
  const std::unique_ptr<SteppedThread> thread(this_thread_.exchange(nullptr));
  if (threads_.remove(thread.get()) > 0) thread->MoveFindingsTo(findings_);
}

// Everything is leaked, since the other threads may have been in their handlers. The child's one
// thread has to be added again.
void BurstVerifier::RepairChild() {
  is_running_ = false;
  Abandon(threads_);
  Abandon(findings_);
  has_forked_ = true;
}

}  // namespace vmp::internal
