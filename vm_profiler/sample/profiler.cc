#include "vm_profiler/profiler.h"

#include <boost/intrusive/list.hpp>

#include "codemap/internal/out_of_memory.h"
#include "codemap/internal/process.h"
#include "vm_profiler/alloc/switchboard.h"
#include "vm_profiler/native/process_code.h"
#include "vm_profiler/sample/collector.h"

namespace vmp {
namespace internal {
namespace {

// Lets `vmp record` tell that a program has a copy of the profiler of its own.
[[gnu::used, gnu::retain, gnu::section(".vm_profiler")]] const char kPresenceMark = 1;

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
  void OnFailure(const Error& error) override {
    SkipIfOutOfMemory([&] { failure = error.message; });
  }

  ThreadIdentity identity{ThisThreadId(), ThisThreadSerial()};
  const ThreadStacks& stacks = ThisThreadStacks();
  Collector::Source* source = nullptr;
  std::string failure;
};

constinit thread_local RegisteredThread* this_thread = nullptr;

Error NotRunning() { return {ErrorCode::kWrongState, "no profile is running"}; }

Status CheckSizes(const ProfilerOptions& options) {
  if (options.hz == 0 && options.clock == Clock::kNone) return InvalidArgument("hz is zero");
  if (options.keep_last.count() < 0) return InvalidArgument("keep_last is negative");
  if (options.max_depth == 0 || options.max_depth > kLargestMaxDepth) {
    return InvalidArgument("max_depth must be from 1 to " + std::to_string(kLargestMaxDepth));
  }
  if (options.buffer_bytes > kLargestBufferBytes) {
    return InvalidArgument("buffer_bytes must be at most " + std::to_string(kLargestBufferBytes));
  }
  return {};
}

Status CheckAllocationOptions(const AllocationOptions& options) {
  if (options.interval == 0 || options.interval > kLargestAllocationInterval) {
    return InvalidArgument("the allocation interval must be from 1 to " +
                           std::to_string(kLargestAllocationInterval) + " bytes");
  }
  if (!options.native && !options.managed) return InvalidArgument("neither heap is to be sampled");
  return options.native ? switchboard::CheckMallocIsHooked() : Status();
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
    if (this_thread != nullptr && (name.empty() || name == this_thread->identity.name)) return {};
    const std::lock_guard lock(mutex_);
    if (this_thread != nullptr) {
      this_thread->identity.name = name;
      if (collector_) collector_->RenameThread(*this_thread->source, this_thread->identity.name);
      return {};
    }
    if (Status watched = exit_hook_.SetForThisThread(); !watched.ok()) return watched;
    auto thread = std::make_unique<RegisteredThread>();
    thread->identity.name = name.empty() ? std::string(ThisThreadName().data()) : std::string(name);
    if (collector_) Attach(*thread);
    this_thread = thread.release();
    threads_.push_back(*this_thread);
    Status registered =
        FailIfOutOfMemory([&] { return interrupter_.RegisterThisThread(*this_thread); });
    if (!registered.ok()) {
      interrupter_.UnregisterThisThread();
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

    auto collector = std::make_unique<Collector>(code_, listings_, collector_mutex_, options);
    if (Status started = collector->Start(); !started.ok()) return started;
    collector_ = std::move(collector);
    options_ = options;
    allocation_options_.reset();
    Status interrupting = FailIfOutOfMemory([this] {
      for (RegisteredThread& thread : threads_) Attach(thread);
      return Resume();
    });
    if (!interrupting.ok()) EndSession();
    return interrupting;
  }

  Status SetPaused(bool paused) {
    const std::lock_guard lock(mutex_);
    if (!collector_) return NotRunning();
    if (paused != recording_) return {};
    Status changed = paused ? Status() : FailIfOutOfMemory([this] { return Resume(); });
    if (paused || !changed.ok()) Pause();
    return changed;
  }

  // With no options, stops.
  Status SampleAllocations(const std::optional<AllocationOptions>& options) {
    const std::lock_guard lock(mutex_);
    if (!collector_) return NotRunning();
    if (options) {
      if (Status valid = CheckAllocationOptions(*options); !valid.ok()) return valid;
      if (options_.keep_last.count() > 0 && !options->repeat_live_blocks)
        return InvalidArgument(
            "a flight recorder needs repeat_live_blocks, or it would drop frees");
      collector_->SampleAllocations(*options);
    }
    allocation_options_ = options;
    UpdateHeapsSampled();
    return {};
  }

  Result<Profile> TakeWindow(bool stop) {
    const hook_support::ScopedOwnWork own_work;
    std::unique_lock lock(mutex_);
    if (!collector_) return NotRunning();
    for (RegisteredThread& thread : threads_) ReportFailure(thread);
    Profile profile = stop ? EndSession()->TakeWindow() : collector_->TakeWindow();
    profile.program = ThisProgramName();
    profile.process_id = ThisProcessId();
    profile.clock = clock_;
    if (clock_ == Clock::kNone) profile.metric = Profile::Metric::kAllocatedBytes;
    profile.interval = nanoseconds(std::chrono::seconds(1)) / options_.hz;
    for (const Profile::Function& function : profile.functions) {
      if (const auto source = sources_.find(function.file); source != sources_.end())
        profile.script_sources.insert(*source);
    }
    const bool name_native_code = options_.name_native_code;
    lock.unlock();
    if (name_native_code) return NameNativeCode(profile);
    return profile;
  }

  void AddMarker(const Marker& marker, Address caller) {
    if (!recording_.load(std::memory_order_relaxed)) return;
    const std::lock_guard lock(mutex_);
    if (!recording_) return;
    collector_->AddMarker(
        this_thread != nullptr
            ? this_thread->identity
            : ThreadIdentity{ThisThreadId(), ThisThreadSerial(), ThisThreadName().data()},
        marker, caller);
  }

  void SetCounter(std::string_view name, int64_t value, CounterUnit unit) {
    const std::lock_guard lock(mutex_);
    levels_[std::string(name)] = {value, unit};
    if (recording_) collector_->SetCounter(name, value, unit);
  }

  void SetScriptSource(std::string_view file, std::string_view text) {
    const hook_support::ScopedOwnWork own_work;
    auto copy = std::make_shared<const std::string>(text);
    const std::lock_guard lock(mutex_);
    if (text.empty()) {
      sources_.erase(std::string(file));
    } else {
      sources_[std::string(file)] = std::move(copy);
    }
  }

 private:
  Status Resume() {
    const Result<Clock> clock =
        options_.clock == Clock::kNone
            ? Clock::kNone
            : interrupter_.Start({options_.clock, options_.hz, options_.signal});
    if (!clock.ok()) return clock.error();
    clock_ = clock.value();
    recording_ = true;
    UpdateHeapsSampled();
    for (const auto& [name, level] : levels_)
      collector_->SetCounter(name, level.first, level.second);
    return {};
  }

  void Pause() {
    interrupter_.Stop();
    recording_ = false;
    UpdateHeapsSampled();
  }

  void UpdateHeapsSampled() {
    if (recording_ && allocation_options_) {
      collector_->SetHeapsSampled(allocation_options_->native, allocation_options_->managed);
    } else {
      collector_->SetHeapsSampled(/*native=*/false, /*managed=*/false);
    }
  }

  std::unique_ptr<Collector> EndSession() {
    Pause();
    for (RegisteredThread& thread : threads_) Detach(thread);
    collector_->Stop();
    return std::move(collector_);
  }

  void ReportFailure(RegisteredThread& thread) {
    if (thread.failure.empty()) return;
    SkipIfOutOfMemory([&] { collector_->NoteFailure(*thread.source, thread.failure); });
  }

  void Attach(RegisteredThread& thread) {
    thread.source = &collector_->AddThread(thread.identity, thread.stacks);
  }

  void Detach(RegisteredThread& thread) {
    if (thread.source == nullptr) return;  // Memory ran out before it was attached.
    ReportFailure(thread);
    thread.failure.clear();
    collector_->RemoveThread(*std::exchange(thread.source, nullptr));
  }

  void ForgetThisThread() {
    if (collector_) Detach(*this_thread);
    threads_.erase_and_dispose(threads_.iterator_to(*std::exchange(this_thread, nullptr)),
                               std::default_delete<RegisteredThread>());
  }

  // The collector's thread is gone, and the interrupter has already stopped itself.
  void RepairChild() {
    if (collector_) collector_->AbandonAfterFork();
    collector_.reset();
    recording_ = false;
    threads_.remove_and_dispose_if(
        [](const RegisteredThread& thread) { return &thread != this_thread; },
        std::default_delete<RegisteredThread>());
    if (this_thread == nullptr) return;
    this_thread->identity.id = ThisThreadId();
    this_thread->source = nullptr;
  }

  ProcessCode& code_ = ProcessCode::Get();
  JitListings listings_{code_.map};
  ThreadInterrupter interrupter_;
  ThreadExitHook exit_hook_{[] { Get().UnregisterThisThread(); }};
  ForkSafeMutex collector_mutex_{ForkSafeMutex::Rank::kCollector};

  boost::intrusive::list<RegisteredThread> threads_;
  std::unique_ptr<Collector> collector_;  // Null unless a profile is running.
  ProfilerOptions options_;
  std::optional<AllocationOptions> allocation_options_;  // None while they are off.
  Clock clock_ = Clock::kCpu;
  std::atomic<bool> recording_{false};  // Running and not paused. Changed under the lock.
  std::map<std::string, std::pair<int64_t, CounterUnit>> levels_;
  std::map<std::string, std::shared_ptr<const std::string>> sources_;
  ForkSafeMutex mutex_{ForkSafeMutex::Rank::kProfiler, [this] { RepairChild(); }};
};

}  // namespace
}  // namespace internal

using internal::FailIfOutOfMemory;
using internal::Profiler;
using internal::SkipIfOutOfMemory;

CodeMap& ProcessCodeMap() { return internal::ProcessCode::Get().map; }

Status RegisterThisThread(std::string_view name) {
  return FailIfOutOfMemory([&] { return Profiler::Get().RegisterThisThread(name); });
}

void UnregisterThisThread() {
  SkipIfOutOfMemory([&] { Profiler::Get().UnregisterThisThread(); });
}

Status SetThreadSampled(ThreadId thread, bool sampled) {
  return FailIfOutOfMemory([&] { return Profiler::Get().SetThreadSampled(thread, sampled); });
}

Status StartProfiling(const ProfilerOptions& options) {
  return FailIfOutOfMemory([&] { return Profiler::Get().Start(options); });
}

Status PauseProfiling() {
  return FailIfOutOfMemory([&] { return Profiler::Get().SetPaused(true); });
}

Status ResumeProfiling() {
  return FailIfOutOfMemory([&] { return Profiler::Get().SetPaused(false); });
}

Result<Profile> TakeSnapshot() {
  return FailIfOutOfMemory([&] { return Profiler::Get().TakeWindow(/*stop=*/false); });
}

Result<Profile> StopProfiling() {
  return FailIfOutOfMemory([&] { return Profiler::Get().TakeWindow(/*stop=*/true); });
}

Status StartAllocationSampling(const AllocationOptions& options) {
  return FailIfOutOfMemory([&] { return Profiler::Get().SampleAllocations(options); });
}

Status StopAllocationSampling() {
  return FailIfOutOfMemory([&] { return Profiler::Get().SampleAllocations(std::nullopt); });
}

void internal::AddMarkerFrom(const Marker& marker, Address caller) {
  SkipIfOutOfMemory([&] { Profiler::Get().AddMarker(marker, caller); });
}

[[gnu::noinline]] void AddMarker(const Marker& marker) {
  internal::AddMarkerFrom(marker, Address::Of(__builtin_return_address(0)));
}

void SetCounter(std::string_view name, int64_t value, CounterUnit unit) {
  SkipIfOutOfMemory([&] { Profiler::Get().SetCounter(name, value, unit); });
}

void SetScriptSource(std::string_view file, std::string_view text) {
  SkipIfOutOfMemory([&] { Profiler::Get().SetScriptSource(file, text); });
}

}  // namespace vmp
