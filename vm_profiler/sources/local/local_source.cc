#include "vm_profiler/sources/local/local_source.h"

#include "codemap/internal/out_of_memory.h"

namespace vmp::internal {

LocalSource::LocalSource(Discovery& discovery)
    : discovery_(discovery), exit_hook_([](void* registration) {
        auto& thread = *static_cast<RegisteredThread*>(registration);
        thread.source.Unregister(thread);
      }) {}

Status LocalSource::RegisterThisThread(std::string_view name) {
  RegisteredThread* thread = this_thread();
  if (thread != nullptr && (name.empty() || name == thread->identity().name)) return {};
  const std::lock_guard lock(mutex_);
  if (thread != nullptr) {
    thread->Rename(name);
    return {};
  }

  if (unregistered_ != nullptr) unregistered_->Release(ThisThreadId());
  thread = new RegisteredThread(*this, std::string(name.empty() ? ThisThreadName().data() : name));
  threads_.push_back(*thread);
  Status registered = FailIfOutOfMemory([&] {
    if (Status watched = exit_hook_.SetForThisThread(thread); !watched.ok()) return watched;
    if (sink_ != nullptr) thread->Attach(discovery_, *sink_, options_);
    return interrupter_.RegisterThisThread(*thread);
  });
  if (!registered.ok()) {
    interrupter_.UnregisterThisThread();
    thread->OnFailure(registered.error());
    Forget(*thread);
  }
  return registered;
}

void LocalSource::UnregisterThisThread() {
  if (RegisteredThread* thread = this_thread()) Unregister(*thread);
}

void LocalSource::Unregister(RegisteredThread& thread) {
  const std::lock_guard lock(mutex_);
  interrupter_.UnregisterThisThread();
  Forget(thread);
}

Status LocalSource::SetThreadSampled(ThreadId thread, bool sampled) {
  const std::lock_guard lock(mutex_);
  Status switched = interrupter_.SetEnabled(thread, sampled);
  const bool samples_all = sink_ != nullptr && options_.sample_all_threads;
  if (switched.ok() || !samples_all || !IsThreadAlive(thread)) return switched;
  if (sampled) {
    switched_off_.erase(thread);
  } else {
    switched_off_.insert(thread);
    if (unregistered_ != nullptr) unregistered_->Release(thread);
  }
  return {};
}

// Only the thread itself changes its name, so this needs no lock.
ThreadIdentity LocalSource::IdentifyThisThread() const {
  if (const RegisteredThread* thread = this_thread()) return thread->identity();
  return {ThisThreadId(), ThisThreadSerial(), ThisThreadName().data()};
}

std::string_view LocalSource::RegisteredNameOfThisThread() const {
  const RegisteredThread* thread = this_thread();
  return thread != nullptr ? thread->identity().name : std::string_view();
}

void LocalSource::Connect(SampleSink& sink, const ProfilerOptions& options) {
  const std::lock_guard lock(mutex_);
  sink_ = &sink;
  options_ = options;
  for (RegisteredThread& thread : threads_) thread.Attach(discovery_, sink, options);
}

Result<Clock> LocalSource::Resume() {
  const std::lock_guard lock(mutex_);
  Result<Clock> clock = interrupter_.Start({options_.clock, options_.hz, options_.signal});
  if (clock.ok() && options_.sample_all_threads)
    unregistered_ = UnregisteredThreads::Create({discovery_, *sink_, options_, clock.value()});
  return clock;
}

void LocalSource::Pause() {
  const std::lock_guard lock(mutex_);
  interrupter_.Stop();
  unregistered_.reset();
}

void LocalSource::FindThreads() {
  const std::vector<ThreadId> listed = discovery_.target().ListThreads();
  const std::set<ThreadId> all(listed.begin(), listed.end());
  const std::lock_guard lock(mutex_);
  if (unregistered_ == nullptr) return;
  std::erase_if(switched_off_, [](ThreadId id) { return !IsThreadAlive(id); });
  std::set<ThreadId> left_out = switched_off_;
  left_out.insert(ThisThreadId());
  for (const RegisteredThread& thread : threads_) left_out.insert(thread.identity().id);
  unregistered_->Update(all, left_out);
}

void LocalSource::ReportFailures() {
  const std::lock_guard lock(mutex_);
  for (RegisteredThread& thread : threads_) thread.ReportFailure();
  if (unregistered_ != nullptr) unregistered_->ReportFailures();
}

void LocalSource::Disconnect() {
  const std::lock_guard lock(mutex_);
  for (RegisteredThread& thread : threads_) thread.Detach();
  switched_off_.clear();
  sink_ = nullptr;
}

void LocalSource::Forget(RegisteredThread& thread) {
  thread.Detach();
  if (this_thread() != nullptr) (void)exit_hook_.SetForThisThread(nullptr);
  threads_.erase_and_dispose(threads_.iterator_to(thread), std::default_delete<RegisteredThread>());
}

// The other threads' registrations are leaked, and so is this one's sampler.
void LocalSource::RepairChild(bool was_being_changed) {
  UnregisteredThreads::AbandonAfterFork(was_being_changed ? nullptr : unregistered_.get());
  Abandon(unregistered_);
  Abandon(switched_off_);
  sink_ = nullptr;
  Abandon(threads_);
  RegisteredThread* const survivor = this_thread();
  if (survivor == nullptr) return;
  survivor->ResetAfterFork();
  Abandon<boost::intrusive::list_base_hook<>>(*survivor);
  threads_.push_back(*survivor);
}

}  // namespace vmp::internal
