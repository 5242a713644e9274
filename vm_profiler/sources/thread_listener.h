#pragma once

#include <optional>

#include "vm_profiler/discover/discovery.h"
#include "vm_profiler/interrupter.h"
#include "vm_profiler/sources/sample_source.h"
#include "vm_profiler/sources/thread_sampler.h"

namespace vmp::internal {

// Turns one thread's interrupts into samples for the sink that it is attached to.
//
// Invariant: it is attached and detached only under the source's mutex and while the thread
// is not armed, so the listener's methods find `queue_` and `sampler_` set and steady.
class ThreadListener : public InterruptListener {
 public:
  ThreadListener(ThreadIdentity identity, const ThreadStacks& stacks)
      : identity_(std::move(identity)), stacks_(&stacks) {}

  const ThreadIdentity& identity() const { return identity_; }

  // These need the source's mutex.
  void Attach(Discovery& discovery, SampleSink& sink, const ProfilerOptions& options);
  void Detach();
  void Rename(std::string_view name);
  void ReportFailure();
  // For the thread that forked, in the child. It leaks the sampler.
  void ResetAfterFork();

  // For whoever is about to call OnInterrupt, if the thread has come to have other stacks.
  void set_stacks(const ThreadStacks& stacks) { stacks_ = &stacks; }

  void OnInterrupt(const Context& context, nanoseconds weight) final;
  void OnKernelTime(const Context& context, nanoseconds time) final;
  void OnUnseenTime(Unseen reason, nanoseconds time) final;
  void OnFailure(const Error& error) final;

 private:
  ThreadIdentity identity_;
  const ThreadStacks* stacks_;
  SampleSink* sink_ = nullptr;
  SampleQueue* queue_ = nullptr;  // Null unless it is attached.
  std::optional<ThreadSampler> sampler_;
  std::string failure_;
};

}  // namespace vmp::internal
