#include "vm_profiler/sources/unregistered_threads.h"

#include <map>
#include <optional>
#include <random>

#include "vm_profiler/sources/signal/unregistered_thread.h"

namespace vmp::internal {
namespace {

class SignalledThreads final : public UnregisteredThreads {
 public:
  explicit SignalledThreads(const SamplingSetup& setup) : setup_(setup) {}

  void Update(const std::set<ThreadId>& all, const std::set<ThreadId>& left_out) override {
    // The system may leave a thread out of its list while others are exiting.
    std::erase_if(threads_, [&all](const auto& entry) {
      return !all.contains(entry.first) && !IsThreadAlive(entry.first);
    });
    for (const ThreadId id : all) {
      if (left_out.contains(id)) continue;
      const bool is_new = all_at_last_update_ && !all_at_last_update_->contains(id);
      UnregisteredThread& thread = threads_.try_emplace(id, id, setup_, is_new).first->second;
      thread.Update(std::uniform_real_distribution()(random_));
    }
    all_at_last_update_ = all;
  }

  void Release(ThreadId thread) override { threads_.erase(thread); }

  void ReportFailures() override {
    for (auto& [id, thread] : threads_) thread.ReportFailure();
  }

  void DisownSources() {
    for (auto& [id, thread] : threads_) thread.DisownSources();
  }

 private:
  const SamplingSetup setup_;
  std::optional<std::set<ThreadId>> all_at_last_update_;
  std::map<ThreadId, UnregisteredThread> threads_;
  std::minstd_rand random_{static_cast<uint32_t>(MonotonicTime().count())};
};

}  // namespace

std::unique_ptr<UnregisteredThreads> UnregisteredThreads::Create(const SamplingSetup& setup) {
  return std::make_unique<SignalledThreads>(setup);
}

void UnregisteredThreads::AbandonAfterFork(UnregisteredThreads* threads) {
  if (threads != nullptr) static_cast<SignalledThreads*>(threads)->DisownSources();
  ThreadMailbox::CloseAllAfterFork();
}

}  // namespace vmp::internal
