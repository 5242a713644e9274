#include "vm_profiler/session/current_session.h"

#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/profile/profile_merger.h"

namespace vmp::internal {
namespace {

Error NotRunning() { return {ErrorCode::kWrongState, "no profile is running"}; }
Error AlreadyRunning() { return {ErrorCode::kWrongState, "a profile is already running"}; }

}  // namespace

// Making a session starts a thread, which takes a lock of the loader's. So no mutex is held for it.
Status CurrentSession::Start(const ProfilerOptions& options) {
  const hook_support::ScopedOwnWork own_work;
  discovery_.modules().Refresh();
  if (is_starting_.exchange(true)) return AlreadyRunning();
  const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> clear_at_return(
      &is_starting_, [](std::atomic<bool>* flag) { *flag = false; });
  if (const std::lock_guard control(control_mutex_); session_) return AlreadyRunning();
  Result<std::unique_ptr<Session>> created = Session::Create(discovery_, source_, options);
  if (!created.ok()) return created.error();

  const std::lock_guard control(control_mutex_);
  const std::lock_guard lock(mutex_);
  Status begun = created.value()->Begin();
  if (!begun.ok()) {
    created.value()->End();
    return begun;
  }
  session_ = std::move(created.value());
  options_ = options;
  stopped_.reset();
  undelivered_.clear();
  OnResumed();
  return {};
}

Status CurrentSession::SetPaused(bool paused) {
  const std::lock_guard lock(mutex_);
  if (!session_) return NotRunning();
  if (paused != session_->is_recording()) return {};
  if (paused) {
    session_->Pause();
    is_recording_ = false;
    return {};
  }
  Status resumed = session_->Resume();
  if (resumed.ok()) OnResumed();
  return resumed;
}

// A counter may have changed while nothing was being recorded.
void CurrentSession::OnResumed() {
  is_recording_ = true;
  const std::lock_guard lock(maps_mutex_);
  SkipIfOutOfMemory([this] {
    for (const auto& [name, level] : levels_) session_->SetCounter(name, level.value, level.unit);
  });
}

Result<Profile> CurrentSession::TakeWindow(bool stop) {
  const hook_support::ScopedOwnWork own_work;
  // The last look has to come after the last sample.
  if (stop) (void)SetPaused(true);
  Discovery::Look look = discovery_.TakeLook();

  const std::lock_guard control(control_mutex_);
  if (!session_ && !stopped_ && undelivered_.empty()) return NotRunning();
  if (const std::lock_guard lock(mutex_); session_ && stop) {
    session_->End();
    is_recording_ = false;
    stopped_ = std::move(session_);
  } else if (session_) {
    session_->ReportFailures();
  }
  if (session_) {
    session_->TakeWindow(std::move(look), undelivered_);
  } else if (stopped_) {
    stopped_->TakeLastWindow(std::move(look), undelivered_);
    stopped_.reset();
  }
  Profile profile = Deliver();
  undelivered_.clear();
  return profile;
}

// Makes one profile of those in `undelivered_`, and leaves them whole if memory runs out.
Profile CurrentSession::Deliver() {
  for (Profile& part : undelivered_) AddScriptSources(part);
  const Profile& latest = undelivered_.back();
  Symbolizers symbolizers;
  ProfileMerger::Options how{.symbolizers = options_.name_native_code ? &symbolizers : nullptr};
  if (options_.keep_last.count() > 0)
    how.since = latest.start_time + latest.duration - options_.keep_last;
  if (undelivered_.size() == 1 && !how.since && !options_.name_native_code)
    return std::move(undelivered_.front());
  ProfileMerger merger;
  for (const Profile& part : undelivered_) merger.Add(part, how);
  return std::move(merger).Finish();
}

void CurrentSession::AddScriptSources(Profile& profile) {
  const std::lock_guard lock(maps_mutex_);
  for (const Profile::Function& function : profile.functions) {
    if (const auto source = script_sources_.find(function.file); source != script_sources_.end())
      profile.script_sources.insert(*source);
  }
}

Status CurrentSession::SampleAllocations(const std::optional<AllocationOptions>& options) {
  const std::lock_guard lock(mutex_);
  return session_ ? session_->SampleAllocations(options) : NotRunning();
}

void CurrentSession::AddMarker(const ThreadIdentity& thread, const Marker& marker, Address caller) {
  const std::lock_guard lock(mutex_);
  if (session_) session_->AddMarker(thread, marker, caller);
}

void CurrentSession::SetCounter(std::string_view name, int64_t value, CounterUnit unit) {
  const std::lock_guard lock(mutex_);
  {
    const std::lock_guard changing(maps_mutex_);
    levels_[std::string(name)] = {value, unit};
  }
  if (session_) session_->SetCounter(name, value, unit);
}

void CurrentSession::SetScriptSource(std::string_view file, std::string_view text) {
  const hook_support::ScopedOwnWork own_work;
  auto copy = std::make_shared<const std::string>(text);
  const std::lock_guard lock(maps_mutex_);
  if (text.empty()) {
    script_sources_.erase(std::string(file));
  } else {
    script_sources_[std::string(file)] = std::move(copy);
  }
}

// The parent's session is leaked, since a thread that the child does not have may have been in the
// middle of a pass.
void CurrentSession::RepairChild() {
  Abandon(session_);
  Abandon(stopped_);
  Abandon(undelivered_);
  is_starting_ = false;
  is_recording_ = false;
}

}  // namespace vmp::internal
