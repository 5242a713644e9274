#include "vm_profiler/sources/signal/signal_source.h"

#include "codemap/internal/out_of_memory.h"

namespace vmp::internal {

constinit thread_local SignalSource::RegisteredThread* SignalSource::this_thread_ = nullptr;

void SignalSource::RegisteredThread::OnInterrupt(const Context& context, nanoseconds weight) {
  if (sampler) sampler->TakeSample(context, weight, /*is_kernel_time=*/false);
}

void SignalSource::RegisteredThread::OnKernelTime(const Context& context, nanoseconds time) {
  if (sampler) sampler->TakeSample(context, time, /*is_kernel_time=*/true);
}

void SignalSource::RegisteredThread::OnUnseenTime(Unseen reason, nanoseconds time) {
  queue->AddStacklessTime(reason == Unseen::kKernel ? Stackless::kKernel : Stackless::kUnsampled,
                          time);
}

void SignalSource::RegisteredThread::OnFailure(const Error& error) {
  SkipIfOutOfMemory([&] { failure = error.message; });
}

SignalSource::SignalSource(Discovery& discovery)
    : discovery_(discovery), exit_hook_([] {
        if (this_thread_ != nullptr) this_thread_->source.UnregisterThisThread();
      }) {}

Status SignalSource::RegisterThisThread(std::string_view name) {
  if (this_thread_ != nullptr && (name.empty() || name == this_thread_->identity.name)) return {};
  const std::lock_guard lock(mutex_);
  if (this_thread_ != nullptr) {
    this_thread_->identity.name = name;
    if (this_thread_->queue != nullptr)
      sink_->RenameThread(*this_thread_->queue, this_thread_->identity.name);
    return {};
  }
  if (Status watched = exit_hook_.SetForThisThread(); !watched.ok()) return watched;
  auto thread = std::make_unique<RegisteredThread>(*this);
  thread->identity.name = name.empty() ? std::string(ThisThreadName().data()) : std::string(name);
  this_thread_ = thread.release();
  threads_.push_back(*this_thread_);
  Status registered = FailIfOutOfMemory([&] {
    if (sink_ != nullptr) Attach(*this_thread_);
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
  return interrupter_.SetEnabled(thread, sampled);
}

// Only the thread itself changes its name, so this needs no lock.
ThreadIdentity SignalSource::IdentifyThisThread() {
  if (this_thread_ != nullptr) return this_thread_->identity;
  return {ThisThreadId(), ThisThreadSerial(), ThisThreadName().data()};
}

std::string_view SignalSource::RegisteredNameOfThisThread() {
  return this_thread_ != nullptr ? this_thread_->identity.name : std::string_view();
}

void SignalSource::Connect(SampleSink& sink, const ProfilerOptions& options) {
  const std::lock_guard lock(mutex_);
  sink_ = &sink;
  options_ = options;
  for (RegisteredThread& thread : threads_) Attach(thread);
}

Result<Clock> SignalSource::Resume() {
  const std::lock_guard lock(mutex_);
  return interrupter_.Start({options_.clock, options_.hz, options_.signal});
}

void SignalSource::Pause() {
  const std::lock_guard lock(mutex_);
  interrupter_.Stop();
}

void SignalSource::ReportFailures() {
  const std::lock_guard lock(mutex_);
  for (RegisteredThread& thread : threads_) ReportFailure(thread);
}

void SignalSource::Disconnect() {
  const std::lock_guard lock(mutex_);
  for (RegisteredThread& thread : threads_) Detach(thread);
  sink_ = nullptr;
}

void SignalSource::Attach(RegisteredThread& thread) {
  thread.queue = &sink_->AddThread(thread.identity);
  thread.sampler.emplace(discovery_, thread.stacks, *thread.queue, options_);
}

void SignalSource::Detach(RegisteredThread& thread) {
  if (thread.queue == nullptr) return;
  ReportFailure(thread);
  thread.failure.clear();
  thread.sampler.reset();
  sink_->RemoveThread(*std::exchange(thread.queue, nullptr));
}

void SignalSource::ReportFailure(RegisteredThread& thread) {
  if (thread.failure.empty() || thread.queue == nullptr) return;
  SkipIfOutOfMemory([&] { sink_->NoteFailure(*thread.queue, thread.failure); });
}

void SignalSource::ForgetThisThread() {
  Detach(*this_thread_);
  threads_.erase_and_dispose(threads_.iterator_to(*std::exchange(this_thread_, nullptr)),
                             std::default_delete<RegisteredThread>());
}

// The other threads' registrations are leaked, and so is this one's sampler.
void SignalSource::RepairChild() {
  sink_ = nullptr;
  Abandon(threads_);
  if (this_thread_ == nullptr) return;
  this_thread_->identity.id = ThisThreadId();
  this_thread_->queue = nullptr;
  Abandon(this_thread_->sampler);
  Abandon(this_thread_->failure);
  Abandon<boost::intrusive::list_base_hook<>>(*this_thread_);
  threads_.push_back(*this_thread_);
}

}  // namespace vmp::internal
