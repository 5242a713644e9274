#include "vm_profiler/sources/thread_listener.h"

#include "codemap/internal/out_of_memory.h"

namespace vmp::internal {

void ThreadListener::Attach(Discovery& discovery, SampleSink& sink,
                            const ProfilerOptions& options) {
  sink_ = &sink;
  queue_ = &sink.AddThread(identity_);
  sampler_.emplace(discovery, identity_.id, *queue_, options);
}

void ThreadListener::Detach() {
  if (queue_ == nullptr) return;
  ReportFailure();
  failure_.clear();
  sampler_.reset();
  sink_->RemoveThread(*std::exchange(queue_, nullptr));
}

void ThreadListener::Rename(std::string_view name) {
  identity_.name = name;
  if (queue_ != nullptr) sink_->RenameThread(*queue_, identity_.name);
}

void ThreadListener::ReportFailure() {
  if (failure_.empty() || queue_ == nullptr) return;
  SkipIfOutOfMemory([this] { sink_->NoteFailure(*queue_, failure_); });
}

void ThreadListener::ResetAfterFork() {
  identity_.id = ThisThreadId();
  queue_ = nullptr;
  Abandon(sampler_);
  Abandon(failure_);
}

void ThreadListener::OnInterrupt(const Context& context, nanoseconds weight) {
  if (sampler_) sampler_->TakeSample(context, *stacks_, weight, /*is_kernel_time=*/false);
}

void ThreadListener::OnKernelTime(const Context& context, nanoseconds time) {
  if (sampler_) sampler_->TakeSample(context, *stacks_, time, /*is_kernel_time=*/true);
}

void ThreadListener::OnUnseenTime(Unseen reason, nanoseconds time) {
  queue_->AddStacklessTime(reason == Unseen::kKernel ? Stackless::kKernel : Stackless::kUnsampled,
                           time);
}

void ThreadListener::OnFailure(const Error& error) {
  SkipIfOutOfMemory([&] { failure_ = error.message; });
}

}  // namespace vmp::internal
