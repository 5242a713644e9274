#include "vm_profiler/publish/code_feed.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <list>
#include <map>

#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/base/locks.h"
#include "vm_profiler/os/cancellation.h"
#include "vm_profiler/publish/generated_code.h"
#include "vm_profiler/session/this_process.h"

namespace vmp::internal::code_feed {
namespace {

constexpr AddressRange kEverywhere{Address(), UINTPTR_MAX};

// Sets a flag for the duration of a scope, for the child of a fork to see.
class ScopedChange {
 public:
  explicit ScopedChange(std::atomic<bool>& flag) : flag_(flag) { flag_ = true; }
  ScopedChange(const ScopedChange&) = delete;
  ScopedChange& operator=(const ScopedChange&) = delete;
  ~ScopedChange() { flag_ = false; }

 private:
  std::atomic<bool>& flag_;
};

// A running tool, and the code that it has been given.
class Subscription {
 public:
  explicit Subscription(std::unique_ptr<Tool> tool) : tool_(std::move(tool)) {}

  const Tool& tool() const { return *tool_; }

  // For the child of a fork: whether this, or its tool, may be half changed.
  bool is_changing() const { return is_changing_; }

  // `present` is all the code in `range`, in ascending order.
  void Update(AddressRange range, std::span<const GeneratedCode> present) {
    const ScopedChange change(is_changing_);
    const auto start_of = [](const GeneratedCode& code) { return code.identity.range.start; };
    WithdrawIn(range, [&](const CodeIdentity& old) {
      const auto same = std::ranges::lower_bound(present, old.range.start, {}, start_of);
      return same == present.end() || same->identity != old;
    });
    for (const GeneratedCode& code : present) {
      // The code may reach beyond `range`, to where another thread's change is yet to be passed on.
      WithdrawIn(code.region.range, [&](const CodeIdentity& old) { return old != code.identity; });
      if (!published_.try_emplace(start_of(code), code.identity).second) continue;
      const Status outcome = FailIfOutOfMemory([&] { return tool_->Publish(code.region); });
      if (!outcome.ok()) Warn(code.region.function.name, outcome.error().message);
    }
  }

  // This allocates nothing. It is for when there is no memory to find out what has changed.
  void WithdrawWhatIsGone(Registry& registry) {
    const ScopedChange change(is_changing_);
    WithdrawIn(kEverywhere, [&](const CodeIdentity& old) {
      return registry.RangeOf(old.region) != AddressRange{old.original, old.range.size};
    });
  }

  // The call that changed the code map has succeeded, and a profile may never run. That leaves only
  // standard error to say that a tool will miss something.
  void Warn(std::string_view function, std::string_view problem) {
    constexpr size_t kMostShown = 200;
    if (std::exchange(has_warned_, true)) return;
    const auto size = [](std::string_view text) { return static_cast<int>(text.size()); };
    function = function.substr(0, std::min(kMostShown, function.find('\n')));
    // NOLINTBEGIN(bugprone-suspicious-stringview-data-usage): each has its size.
    (void)std::fprintf(stderr,
                       "vm_profiler: %.*s is incomplete for '%.*s', and perhaps for later code: "
                       "%.*s\n",
                       size(tool_->name), tool_->name.data(), size(function), function.data(),
                       size(problem), problem.data());
    // NOLINTEND(bugprone-suspicious-stringview-data-usage)
  }

 private:
  void WithdrawIn(AddressRange range, const auto& is_gone) {
    for (auto after = published_.lower_bound(range.end()); after != published_.begin();) {
      const auto last = std::prev(after);
      if (last->second.range.end() <= range.start) break;
      if (is_gone(last->second)) {
        tool_->Withdraw(last->first);
        published_.erase(last);
      } else {
        after = last;
      }
    }
  }

  std::unique_ptr<Tool> tool_;
  std::map<Address, CodeIdentity> published_;  // By start. No two overlap.
  bool has_warned_ = false;
  std::atomic<bool> is_changing_{false};
};

// Invariant: `mutex_` guards everything, and the registry has our watcher while there is a tool.
// Each update reads the code map with `mutex_` held. So whatever the order of the updates, the last
// one for a range leaves the tools with what is there.
//
// The tools are not called under the registry's own lock, because the system's unwinder calls
// malloc under its lock, and a sampled allocation may wait for the registry.
class CodeFeed {
 public:
  // It is never destroyed, since code may be added while the program exits.
  static CodeFeed& Get() {
    static auto* const instance = [] {
      const hook_support::ScopedOwnWork own_work;
      return new CodeFeed;
    }();
    return *instance;
  }

  Status Start(std::unique_ptr<Tool> tool) {
    const ScopedNoCancellation no_cancellation;
    const std::lock_guard lock(mutex_);
    if (Find(tool->name) != running_.end()) return {};
    if (Status begun = tool->Begin(); !begun.ok()) return begun;
    std::list<Subscription> started;
    started.emplace_back(std::move(tool));
    // The watcher comes first, so that a change which this look misses is passed on later.
    registry_.SetWatcher(OnChange);
    started.front().Update(kEverywhere, view_.In(kEverywhere));
    const ScopedChange change(is_list_changing_);
    running_.splice(running_.end(), started);
    return {};
  }

  void Stop(std::string_view tool_name) {
    const std::lock_guard lock(mutex_);
    std::list<Subscription> stopped;
    if (const auto found = Find(tool_name); found != running_.end()) {
      const ScopedChange change(is_list_changing_);
      stopped.splice(stopped.end(), running_, found);
    }
    if (running_.empty()) registry_.SetWatcher(nullptr);
  }

 private:
  static void OnChange(AddressRange changed) noexcept {
    const int callers_errno = errno;
    Get().PassOn(changed);
    errno = callers_errno;
  }

  void PassOn(AddressRange changed) {
    const ScopedNoCancellation no_cancellation;
    const std::lock_guard lock(mutex_);
    for (Subscription& subscription : broken_by_fork_)
      subscription.Warn("", "another thread was changing it as this process was forked");
    const bool had_memory = SkipIfOutOfMemory([&] {
      Update(changed);
      for (const AddressRange alias : view_.AliasesOf(changed)) Update(alias);
    });
    if (had_memory) return;
    for (Subscription& subscription : running_) {
      subscription.WithdrawWhatIsGone(registry_);
      subscription.Warn("", "out of memory");
    }
  }

  void Update(AddressRange range) {
    const std::vector<GeneratedCode> present = view_.In(range);
    for (Subscription& subscription : running_) subscription.Update(range, present);
  }

  std::list<Subscription>::iterator Find(std::string_view tool_name) {
    return std::ranges::find(running_, tool_name,
                             [](const Subscription& running) { return running.tool().name; });
  }

  // The other tools may have missed the change that was under way, but no thread of the child's
  // made that.
  void RepairChild(bool was_held) {
    if (was_held) std::construct_at(&view_, registry_);
    if (is_list_changing_.exchange(false)) Abandon(running_);
    for (auto next = running_.begin(); next != running_.end();) {
      const auto subscription = next++;
      if (subscription->tool().after_fork == Tool::AfterFork::kStops) {
        stopped_by_fork_.splice(stopped_by_fork_.end(), running_, subscription);
      } else if (subscription->is_changing()) {
        broken_by_fork_.splice(broken_by_fork_.end(), running_, subscription);
      }
    }
    if (running_.empty() && broken_by_fork_.empty()) registry_.SetWatcher(nullptr);
  }

  Registry& registry_ = CodeMapAccess::Of(ThisProcess::Make().map);
  GeneratedCodeView view_{registry_};
  std::list<Subscription> running_;
  std::atomic<bool> is_list_changing_{false};
  // A fork handler may not free these. Those that are broken have still to say so.
  std::list<Subscription> stopped_by_fork_;
  std::list<Subscription> broken_by_fork_;
  QuickMutex mutex_{LockRank::kCodeFeed, [this](bool was_held) { RepairChild(was_held); }};
};

// A child that was forked while the feed was half made would wait for it for ever.
[[gnu::constructor(104)]] void OnLoad() {
  SkipIfOutOfMemory([] { CodeFeed::Get(); });
}

}  // namespace

Status Start(std::unique_ptr<Tool> tool) { return CodeFeed::Get().Start(std::move(tool)); }

void Stop(std::string_view tool_name) {
  SkipIfOutOfMemory([tool_name] { CodeFeed::Get().Stop(tool_name); });
}

}  // namespace vmp::internal::code_feed
