#include "vm_profiler/sources/suspend/own_threads.h"

#include <algorithm>

#include "vm_profiler/os/thread_stacks_windows.h"
#include "vm_profiler/walk/records.h"

namespace vmp::internal {
Context OwnThread::WithFiberOnly(Context context) const {
  const ThreadState* state = StateOfSuspendedThread(watched.teb());
  if (state == nullptr) return context;
  LocalMemory memory({Address::Of(state), sizeof *state});
  ForEachStack(memory, Address::Of(&state->stacks.current()),
               [&](Address, const StackValue& stack) {
                 if (stack.bounds.Contains(context.registers.sp())) context.signal_stack = {};
                 return context.signal_stack.size > 0;
               });
  return context;
}

void OwnThread::OnInterrupt(const Context& context, nanoseconds weight) {
  listener_.OnInterrupt(WithFiberOnly(context), weight);
}

void OwnThread::OnKernelTime(const Context& context, nanoseconds time) {
  listener_.OnKernelTime(WithFiberOnly(context), time);
}

void OwnThread::OnUnseenTime(Unseen reason, nanoseconds time) {
  listener_.OnUnseenTime(reason, time);
}

void OwnThread::OnFailure(const Error& error) { listener_.OnFailure(error); }

struct OwnThreads::Shared {
  // Never destroyed, since threads may outlive main.
  static Shared& Get() {
    static auto* const instance = new Shared;
    return *instance;
  }

  // The mutex's own thread-locals are made before any thread is suspended.
  std::optional<nanoseconds> RunRounds() {
    const std::lock_guard lock(mutex);
    const nanoseconds began = MonotonicTime();
    std::optional<nanoseconds> next;
    for (OwnThreads* group : groups) {
      if (!group->clock_) continue;
      group->RunRoundIfDue();
      next = std::min(next.value_or(nanoseconds::max()), group->rounds_.next_at());
    }
    // One group's round could fill the other's rest, and nobody else would ever get the mutex.
    return next ? std::optional(std::max(*next, Rounds::EndOfRest(began))) : std::nullopt;
  }

  const SystemCalls system_calls;
  SamplerThread sampler;
  std::list<OwnThreads*> groups;
  std::array<std::pair<ThreadId, uint64_t>, 64> last_to_exit{};  // With their serials.
  size_t exit_count = 0;
  QuickMutex mutex{LockRank::kInterrupter};
};

OwnThreads::OwnThreads() : shared_(Shared::Get()) {
  const std::lock_guard lock(shared_.mutex);
  shared_.groups.push_back(this);
}

OwnThreads::~OwnThreads() {
  Stop();
  const std::lock_guard lock(shared_.mutex);
  shared_.groups.remove(this);
}

std::list<OwnThread>::iterator OwnThreads::Find(ThreadId thread) {
  return std::ranges::find(threads_, thread, [](const OwnThread& own) { return own.watched.id(); });
}

void OwnThreads::Update(OwnThread& thread) {
  if (clock_ && thread.is_enabled) {
    thread.watched.Arm(*clock_, rounds_.period());
  } else {
    thread.watched.Disarm();
  }
}

Status OwnThreads::Add(ThreadId thread, InterruptListener& listener) {
  const std::lock_guard lock(shared_.mutex);
  if (Find(thread) != threads_.end())
    return Error{ErrorCode::kWrongState, "this thread is already registered"};
  Update(threads_.emplace_back(thread, listener));
  return {};
}

void OwnThreads::Erase(ThreadId thread) {
  const auto found = Find(thread);
  if (found == threads_.end()) return;
  found->watched.Disarm();
  threads_.erase(found);
}

void OwnThreads::Remove(ThreadId thread) {
  const std::lock_guard lock(shared_.mutex);
  Erase(thread);
}

void OwnThreads::OnThisThreadExiting() {
  Shared& shared = Shared::Get();
  const std::lock_guard lock(shared.mutex);
  for (OwnThreads* group : shared.groups) group->Erase(ThisThreadId());
  shared.last_to_exit[shared.exit_count++ % shared.last_to_exit.size()] = {
      ThisThreadId(), SerialOf(GetCurrentThread())};
}

Status OwnThreads::SetEnabled(ThreadId thread, bool enabled) {
  const std::lock_guard lock(shared_.mutex);
  const auto found = Find(thread);
  if (found == threads_.end()) {
    return Error{ErrorCode::kNotFound,
                 "thread " + std::to_string(Raw(thread)) + " is not registered"};
  }
  found->is_enabled = enabled;
  Update(*found);
  return {};
}

Status OwnThreads::Start(Clock clock, uint32_t hz) {
  const std::lock_guard lock(shared_.mutex);
  if (clock_) return Error{ErrorCode::kWrongState, "the interrupter is already running"};
  if (Status started = shared_.sampler.Start([] { return Shared::Get().RunRounds(); });
      !started.ok())
    return started;
  clock_ = clock;
  rounds_ = Rounds(nanoseconds(std::chrono::seconds(1)) / hz);
  for (OwnThread& thread : threads_) Update(thread);
  shared_.sampler.Wake();
  return {};
}

void OwnThreads::Stop() {
  const std::lock_guard lock(shared_.mutex);
  clock_.reset();
  for (OwnThread& thread : threads_) Update(thread);
}

bool OwnThreads::IsToBeLeftAlone(ThreadId id, HANDLE thread) {
  Shared& shared = Shared::Get();
  const std::lock_guard lock(shared.mutex);
  return shared.sampler.IsOneOfOurs(id) ||
         std::ranges::count(shared.last_to_exit, std::pair(id, SerialOf(thread))) > 0;
}

void OwnThreads::RunRoundIfDue() {
  const nanoseconds began = MonotonicTime();
  if (began < rounds_.next_at()) return;
  for (OwnThread& thread : threads_) {
    if (!thread.watched.is_armed()) continue;
    shared_.sampler.Guard([&] { thread.watched.Look(SteadyMemory(), shared_.system_calls); });
  }
  rounds_.EndRound(began);
}

}  // namespace vmp::internal
