#include "vm_profiler/session/session.h"

#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/alloc/active_sampler.h"
#include "vm_profiler/alloc/relayed_sampler.h"

namespace vmp::internal {
namespace {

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
  if (AreAllocationsRelayed())
    return Error{ErrorCode::kWrongState, "'vmp record --alloc' is already sampling allocations"};
  if (!options.native && !options.managed) return InvalidArgument("neither heap is to be sampled");
  return options.native ? active_sampler::CheckMallocIsHooked() : Status();
}

}  // namespace

Result<std::unique_ptr<Session>> Session::Create(Discovery& discovery, SampleSource& source,
                                                 const ProfilerOptions& options) {
  if (Status valid = CheckSizes(options); !valid.ok()) return valid.error();
  if (Status exist = CheckListingsExist(); options.read_jit_listings && !exist.ok())
    return exist.error();
  if (options.sample_all_threads && discovery.target().ListThreads().empty())
    return Error{ErrorCode::kSystem,
                 "cannot sample all threads, since the system does not list them"};
  std::unique_ptr<Session> session(new Session(discovery, source, options));
  if (Status started = session->collector_.Start(source); !started.ok()) return started.error();
  return session;
}

Status Session::Begin() {
  return FailIfOutOfMemory([this] {
    source_.Connect(collector_, options_);
    return Resume();
  });
}

void Session::End() {
  Pause();
  source_.Disconnect();
}

Status Session::Resume() {
  if (is_recording_) return {};
  if (options_.clock != Clock::kNone) {
    const Result<Clock> clock = FailIfOutOfMemory([this] { return source_.Resume(); });
    if (!clock.ok()) {
      source_.Pause();
      return clock.error();
    }
    clock_ = clock.value();
  }
  is_recording_ = true;
  cpu_account_.Resume();
  UpdateHeapsSampled();
  return {};
}

void Session::Pause() {
  source_.Pause();
  is_recording_ = false;
  cpu_account_.Pause();
  UpdateHeapsSampled();
}

void Session::SetCounter(std::string_view name, int64_t value, CounterUnit unit) {
  if (is_recording_) collector_.SetCounter(name, value, unit);
}

void Session::AddMarker(const ThreadIdentity& thread, const Marker& marker, Address caller) {
  if (is_recording_) collector_.AddMarker(thread, marker, caller);
}

Status Session::SampleAllocations(const std::optional<AllocationOptions>& options) {
  if (options) {
    if (Status valid = CheckAllocationOptions(*options); !valid.ok()) return valid;
    if (options_.keep_last.count() > 0 && !options->repeat_live_blocks)
      return InvalidArgument("a flight recorder needs repeat_live_blocks, or it would drop frees");
    collector_.ConfigureAllocations(*options);
  }
  allocation_options_ = options;
  UpdateHeapsSampled();
  return {};
}

void Session::UpdateHeapsSampled() {
  if (is_recording_ && allocation_options_) {
    collector_.SetHeapsSampled(allocation_options_->native, allocation_options_->managed);
  } else {
    collector_.SetHeapsSampled(/*native=*/false, /*managed=*/false);
  }
}

void Session::TakeWindow(Discovery::Look look, std::list<Profile>& window) {
  std::string program = target_.ProgramName();
  collector_.TakeWindow(std::move(look), window);
  Profile& profile = window.back();
  profile.program = std::move(program);
  profile.process_id = Raw(target_.id());
  profile.clock = clock_;
  if (profile.clock == Clock::kNone) profile.metric = Profile::Metric::kAllocatedBytes;
  profile.interval = nanoseconds(std::chrono::seconds(1)) / options_.hz;
  // A flight recorder has dropped some of its samples, so they cannot be added up.
  if (options_.sample_all_threads && profile.clock != Clock::kNone &&
      options_.keep_last.count() == 0)
    SkipIfOutOfMemory([&] { cpu_account_.WarnOfMissingTime(profile); });
}

void Session::TakeLastWindow(Discovery::Look look, std::list<Profile>& window) {
  collector_.Stop();
  TakeWindow(std::move(look), window);
}

}  // namespace vmp::internal
