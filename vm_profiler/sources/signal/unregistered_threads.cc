#include "vm_profiler/sources/signal/unregistered_threads.h"

namespace vmp::internal {

void UnregisteredThreads::Update(const std::set<ThreadId>& all,
                                 const std::set<ThreadId>& left_out) {
  // The system may leave a thread out of its list while others are exiting.
  std::erase_if(threads_, [&all](const auto& entry) {
    return !all.contains(entry.first) && !OsThread::Of(entry.first).IsAlive();
  });
  for (const ThreadId id : all) {
    if (left_out.contains(id)) continue;
    const bool is_new = all_at_last_update_ && !all_at_last_update_->contains(id);
    UnregisteredThread& thread = threads_.try_emplace(id, id, setup_, is_new).first->second;
    thread.Update(std::uniform_real_distribution()(random_));
  }
  all_at_last_update_ = all;
}

void UnregisteredThreads::ReportFailures() {
  for (auto& [id, thread] : threads_) thread.ReportFailure();
}

void UnregisteredThreads::DisownSources() {
  for (auto& [id, thread] : threads_) thread.DisownSources();
}

}  // namespace vmp::internal
