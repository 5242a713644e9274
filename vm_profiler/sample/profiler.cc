#include "vm_profiler/profiler.h"

#include <boost/intrusive/list.hpp>

#include "codemap/internal/process.h"
#include "vm_profiler/native/process_code.h"
#include "vm_profiler/sample/collector.h"

namespace vmp {
namespace internal {
namespace {

// Invariant: `source` changes only under the profiler's lock and while the thread is not armed, so
// the listener's methods find it set and steady.
struct RegisteredThread final : InterruptListener, boost::intrusive::list_base_hook<> {
  void OnInterrupt(const Context& context, nanoseconds weight) override {
    source->sampler->TakeSample(context, weight);
  }
  void OnUnseenTime(Unseen reason, nanoseconds time) override {
    source->sampler->AddStacklessTime(
        reason == Unseen::kKernel ? Stackless::kKernel : Stackless::kUnsampled, time);
  }
  void OnFailure(const Error& error) override { failure = error.message; }

  ThreadId id = ThisThreadId();
  std::string name;
  const ThreadStacks& stacks = ThisThreadStacks();
  Collector::Source* source = nullptr;
  std::string failure;
};

constinit thread_local RegisteredThread* this_thread = nullptr;

Error NotRunning() { return {ErrorCode::kWrongState, "no profile is running"}; }

Status CheckSizes(const ProfilerOptions& options) {
  if (options.max_depth == 0 || options.max_depth > kLargestMaxDepth) {
    return InvalidArgument("max_depth must be from 1 to " + std::to_string(kLargestMaxDepth));
  }
  if (options.buffer_bytes > kLargestBufferBytes) {
    return InvalidArgument("buffer_bytes must be at most " + std::to_string(kLargestBufferBytes));
  }
  return {};
}

// Connects the registered threads, the interrupter and the current profile's collector.
class Profiler {
 public:
  // Never destroyed, so that a program may exit while it is being sampled.
  static Profiler& Get() {
    static auto* const instance = new Profiler;
    return *instance;
  }

  Status RegisterThisThread(std::string_view name) {
    if (this_thread != nullptr && (name.empty() || name == this_thread->name)) return {};
    const std::lock_guard lock(mutex_);
    if (this_thread != nullptr) {
      this_thread->name = name;
      if (collector_) collector_->RenameThread(*this_thread->source, this_thread->name);
      return {};
    }
    if (Status watched = exit_hook_.SetForThisThread(); !watched.ok()) return watched;
    this_thread = new RegisteredThread;
    this_thread->name = name.empty() ? ThisThreadName() : name;
    threads_.push_back(*this_thread);
    if (collector_) Attach(*this_thread);
    Status registered = interrupter_.RegisterThisThread(*this_thread);
    if (!registered.ok()) {
      this_thread->OnFailure(registered.error());
      ForgetThisThread();
    }
    return registered;
  }

  void UnregisterThisThread() {
    if (this_thread == nullptr) return;
    const std::lock_guard lock(mutex_);
    interrupter_.UnregisterThisThread();
    ForgetThisThread();
  }

  Status SetThreadSampled(ThreadId thread, bool sampled) {
    const std::lock_guard lock(mutex_);
    return interrupter_.SetEnabled(thread, sampled);
  }

  Status Start(const ProfilerOptions& options) {
    if (Status valid = CheckSizes(options); !valid.ok()) return valid;
    const std::lock_guard lock(mutex_);
    if (collector_) return Error{ErrorCode::kWrongState, "a profile is already running"};

    auto collector =
        std::make_unique<Collector>(code_.map, code_.modules, collector_mutex_,
                                    Collector::Options{options.buffer_bytes, options.max_depth});
    if (Status started = collector->Start(); !started.ok()) return started;
    collector_ = std::move(collector);
    for (RegisteredThread& thread : threads_) Attach(thread);
    interrupts_ = {options.clock, options.hz, options.signal};
    Status interrupting = StartInterrupts();
    if (!interrupting.ok()) EndRecording();
    return interrupting;
  }

  Status SetPaused(bool paused) {
    const std::lock_guard lock(mutex_);
    if (!collector_) return NotRunning();
    if (paused == paused_) return {};
    if (!paused) return StartInterrupts();
    interrupter_.Stop();
    paused_ = true;
    return {};
  }

  Result<Profile> Stop() {
    std::unique_lock lock(mutex_);
    if (!collector_) return NotRunning();
    interrupter_.Stop();
    Recording recording = EndRecording();
    recording.unfinished().clock = clock_;
    recording.unfinished().interval = nanoseconds(std::chrono::seconds(1)) / interrupts_.hz;
    lock.unlock();
    return std::move(recording).Finish();
  }

 private:
  Status StartInterrupts() {
    const Result<Clock> clock = interrupter_.Start(interrupts_);
    if (!clock.ok()) return clock.error();
    clock_ = clock.value();
    paused_ = false;
    return {};
  }

  Recording EndRecording() {
    for (RegisteredThread& thread : threads_) Detach(thread);
    return std::exchange(collector_, nullptr)->Stop();
  }

  void Attach(RegisteredThread& thread) {
    thread.source = &collector_->AddThread(thread.id, thread.name, thread.stacks);
  }

  void Detach(RegisteredThread& thread) {
    collector_->NoteFailure(*thread.source, std::exchange(thread.failure, {}));
    collector_->RemoveThread(*std::exchange(thread.source, nullptr));
  }

  void ForgetThisThread() {
    if (collector_) Detach(*this_thread);
    threads_.erase_and_dispose(threads_.iterator_to(*std::exchange(this_thread, nullptr)),
                               std::default_delete<RegisteredThread>());
  }

  // The collector's thread is gone, and the interrupter has already stopped itself.
  void RepairChild() {
    collector_.reset();
    threads_.remove_and_dispose_if(
        [](const RegisteredThread& thread) { return &thread != this_thread; },
        std::default_delete<RegisteredThread>());
    if (this_thread == nullptr) return;
    this_thread->id = ThisThreadId();
    this_thread->source = nullptr;
  }

  ProcessCode& code_ = ProcessCode::Get();
  ThreadInterrupter interrupter_;
  ThreadExitHook exit_hook_{[] { Get().UnregisterThisThread(); }};
  ForkSafeMutex collector_mutex_{ForkSafeMutex::Rank::kCollector};

  boost::intrusive::list<RegisteredThread> threads_;
  std::unique_ptr<Collector> collector_;  // Null unless a profile is running.
  InterruptOptions interrupts_;
  Clock clock_ = Clock::kCpu;
  bool paused_ = false;
  ForkSafeMutex mutex_{ForkSafeMutex::Rank::kProfiler, [this] { RepairChild(); }};
};

}  // namespace
}  // namespace internal

using internal::Profiler;

CodeMap& ProcessCodeMap() { return internal::ProcessCode::Get().map; }

Status RegisterThisThread(std::string_view name) {
  return Profiler::Get().RegisterThisThread(name);
}

void UnregisterThisThread() { Profiler::Get().UnregisterThisThread(); }

Status SetThreadSampled(ThreadId thread, bool sampled) {
  return Profiler::Get().SetThreadSampled(thread, sampled);
}

Status StartProfiling(const ProfilerOptions& options) { return Profiler::Get().Start(options); }

Status PauseProfiling() { return Profiler::Get().SetPaused(true); }

Status ResumeProfiling() { return Profiler::Get().SetPaused(false); }

Result<Profile> StopProfiling() { return Profiler::Get().Stop(); }

}  // namespace vmp
