#include "vm_profiler/sources/unregistered_threads.h"

#include <map>

#include "vm_profiler/os/thread_stacks_windows.h"
#include "vm_profiler/sources/suspend/own_threads.h"
#include "vm_profiler/sources/thread_listener.h"

namespace vmp::internal {
namespace {

// A thread that has never called us has no ThreadStacks, but may get them at any time. Until then
// it is given some that declare nothing, and is walked by the stack that the system says it is on.
class UnregisteredThread final : public InterruptListener {
 public:
  UnregisteredThread(ThreadId id, Handle handle, const SamplingSetup& setup)
      : handle_(std::move(handle)), listener_(Identify(id), blank_.stacks) {
    blank_.teb = TebOf(handle_.get());
    listener_.Attach(setup.discovery, setup.sink, setup.options);
  }
  UnregisteredThread(const UnregisteredThread&) = delete;
  UnregisteredThread& operator=(const UnregisteredThread&) = delete;
  ~UnregisteredThread() override { listener_.Detach(); }

  bool has_ended() const { return HasEnded(handle_.get()); }
  void ReportFailure() { listener_.ReportFailure(); }

  void OnInterrupt(const Context& context, nanoseconds weight) override {
    FindStacks();
    listener_.OnInterrupt(context, weight);
  }
  void OnKernelTime(const Context& context, nanoseconds time) override {
    FindStacks();
    listener_.OnKernelTime(context, time);
  }
  void OnUnseenTime(Unseen reason, nanoseconds time) override {
    listener_.OnUnseenTime(reason, time);
  }
  void OnFailure(const Error& error) override { listener_.OnFailure(error); }

 private:
  ThreadIdentity Identify(ThreadId id) const {
    const std::string description = DescriptionOf(handle_.get());
    return {id, SerialOf(handle_.get()), description.empty() ? ThisProgramName() : description};
  }

  void FindStacks() {
    const ThreadState* own = StateOfSuspendedThread(blank_.teb);
    listener_.set_stacks(own != nullptr ? own->stacks : blank_.stacks);
  }

  const Handle handle_;  // While it is open, no other thread can get the id.
  ThreadState blank_;
  ThreadListener listener_;
};

class SuspendedThreads final : public UnregisteredThreads {
 public:
  explicit SuspendedThreads(const SamplingSetup& setup) : setup_(setup) {
    // It cannot fail, since the registered threads' sampler is running already.
    (void)sampled_.Start(setup.clock, setup.options.hz);
  }

  void Update(const std::set<ThreadId>& all, const std::set<ThreadId>& left_out) override {
    for (auto next = threads_.begin(); next != threads_.end();) {
      const auto& [id, thread] = *next++;
      if (!all.contains(id) && thread.has_ended()) Release(id);
    }
    for (const ThreadId id : all) {
      if (left_out.contains(id) || threads_.contains(id)) continue;
      Handle handle(
          OpenThread(THREAD_QUERY_INFORMATION | SYNCHRONIZE, FALSE, static_cast<DWORD>(id)));
      if (!handle || GetProcessIdOfThread(handle.get()) != GetCurrentProcessId() ||
          OwnThreads::IsToBeLeftAlone(id, handle.get()))
        continue;
      (void)sampled_.Add(id, threads_.try_emplace(id, id, std::move(handle), setup_).first->second);
    }
  }

  void Release(ThreadId thread) override {
    sampled_.Remove(thread);
    threads_.erase(thread);
  }

  void ReportFailures() override {
    for (auto& [id, thread] : threads_) thread.ReportFailure();
  }

 private:
  const SamplingSetup setup_;
  std::map<ThreadId, UnregisteredThread> threads_;
  OwnThreads sampled_;  // It is stopped before the listeners are destroyed.
};

}  // namespace

std::unique_ptr<UnregisteredThreads> UnregisteredThreads::Create(const SamplingSetup& setup) {
  return std::make_unique<SuspendedThreads>(setup);
}

// Windows has no fork.
void UnregisteredThreads::AbandonAfterFork(UnregisteredThreads* /*threads*/) {}

}  // namespace vmp::internal
