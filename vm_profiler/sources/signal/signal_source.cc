#include "vm_profiler/sources/signal/signal_source.h"

#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/os/signals.h"

namespace vmp::internal {

constinit thread_local SignalSource::RegisteredThread* SignalSource::this_thread_ = nullptr;

SignalSource::SignalSource(Discovery& discovery)
    : discovery_(discovery), exit_hook_([] {
        if (this_thread_ != nullptr) this_thread_->source.UnregisterThisThread();
      }) {}

Status SignalSource::RegisterThisThread(std::string_view name) {
  if (this_thread_ != nullptr && (name.empty() || name == this_thread_->identity().name)) return {};
  const std::lock_guard lock(mutex_);
  if (this_thread_ != nullptr) {
    this_thread_->Rename(name);
    return {};
  }
  if (Status watched = exit_hook_.SetForThisThread(); !watched.ok()) return watched;
  if (unregistered_ != nullptr) unregistered_->Release(ThisThreadId());
  this_thread_ =
      new RegisteredThread(*this, std::string(name.empty() ? ThisThreadName().data() : name));
  threads_.push_back(*this_thread_);
  Status registered = FailIfOutOfMemory([&] {
    if (sink_ != nullptr) this_thread_->Attach(discovery_, *sink_, options_);
    return interrupter_.RegisterThisThread(*this_thread_);
  });
  if (!registered.ok()) {
    interrupter_.UnregisterThisThread();
    this_thread_->OnFailure(registered.error());
    ForgetThisThread();
  }
  return registered;
}

void SignalSource::UnregisterThisThread() {
  if (this_thread_ == nullptr) return;
  const std::lock_guard lock(mutex_);
  interrupter_.UnregisterThisThread();
  ForgetThisThread();
}

Status SignalSource::SetThreadSampled(ThreadId thread, bool sampled) {
  const std::lock_guard lock(mutex_);
  Status switched = interrupter_.SetEnabled(thread, sampled);
  const bool samples_all = sink_ != nullptr && options_.sample_all_threads;
  if (switched.ok() || !samples_all || !OsThread::Of(thread).IsAlive()) return switched;
  if (sampled) {
    switched_off_.erase(thread);
  } else {
    switched_off_.insert(thread);
    if (unregistered_ != nullptr) unregistered_->Release(thread);
  }
  return {};
}

// Only the thread itself changes its name, so this needs no lock.
ThreadIdentity SignalSource::IdentifyThisThread() {
  if (this_thread_ != nullptr) return this_thread_->identity();
  return {ThisThreadId(), ThisThreadSerial(), ThisThreadName().data()};
}

std::string_view SignalSource::RegisteredNameOfThisThread() {
  return this_thread_ != nullptr ? this_thread_->identity().name : std::string_view();
}

void SignalSource::Connect(SampleSink& sink, const ProfilerOptions& options) {
  const std::lock_guard lock(mutex_);
  sink_ = &sink;
  options_ = options;
  for (RegisteredThread& thread : threads_) thread.Attach(discovery_, sink, options);
}

Result<Clock> SignalSource::Resume() {
  const std::lock_guard lock(mutex_);
  const int signal = options_.signal != 0 ? options_.signal : kDefaultSignal;
  Result<Clock> clock = interrupter_.Start({options_.clock, options_.hz, signal});
  if (clock.ok() && options_.sample_all_threads) {
    unregistered_ = std::make_unique<UnregisteredThreads>(
        SamplingSetup{discovery_, *sink_, options_, {clock.value(), options_.hz, signal}});
  }
  return clock;
}

void SignalSource::Pause() {
  const std::lock_guard lock(mutex_);
  interrupter_.Stop();
  unregistered_.reset();
}

void SignalSource::FindThreads() {
  const std::vector<ThreadId> listed = discovery_.target().ListThreads();
  const std::set<ThreadId> all(listed.begin(), listed.end());
  const std::lock_guard lock(mutex_);
  if (unregistered_ == nullptr) return;
  std::erase_if(switched_off_, [](ThreadId id) { return !OsThread::Of(id).IsAlive(); });
  std::set<ThreadId> left_out = switched_off_;
  left_out.insert(ThisThreadId());
  for (const RegisteredThread& thread : threads_) left_out.insert(thread.identity().id);
  unregistered_->Update(all, left_out);
}

void SignalSource::ReportFailures() {
  const std::lock_guard lock(mutex_);
  for (RegisteredThread& thread : threads_) thread.ReportFailure();
  if (unregistered_ != nullptr) unregistered_->ReportFailures();
}

void SignalSource::Disconnect() {
  const std::lock_guard lock(mutex_);
  for (RegisteredThread& thread : threads_) thread.Detach();
  switched_off_.clear();
  sink_ = nullptr;
}

void SignalSource::ForgetThisThread() {
  this_thread_->Detach();
  threads_.erase_and_dispose(threads_.iterator_to(*std::exchange(this_thread_, nullptr)),
                             std::default_delete<RegisteredThread>());
}

// The other threads' registrations are leaked, and so is this one's sampler.
void SignalSource::RepairChild(bool was_being_changed) {
  if (unregistered_ != nullptr && !was_being_changed) unregistered_->DisownSources();
  ThreadMailbox::CloseAllAfterFork();
  Abandon(unregistered_);
  Abandon(switched_off_);
  sink_ = nullptr;
  Abandon(threads_);
  if (this_thread_ == nullptr) return;
  this_thread_->ResetAfterFork();
  Abandon<boost::intrusive::list_base_hook<>>(*this_thread_);
  threads_.push_back(*this_thread_);
}

}  // namespace vmp::internal
