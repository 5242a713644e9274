#include "vm_profiler/outside/system/inbox.h"

#include <algorithm>

namespace vmp::internal {
namespace {

size_t SizeOf(const Report& report) {
  if (const auto* sample = std::get_if<std::unique_ptr<StackSampled>>(&report.what))
    return sizeof report + sizeof(StackSampled) + (*sample)->stack.size();
  const auto* spoke = std::get_if<AgentSpoke>(&report.what);
  return sizeof report + (spoke != nullptr ? spoke->event.size() : 0);
}

}  // namespace

void Inbox::Add(Report report) {
  const std::lock_guard lock(mutex_);
  backlog_bytes_ += SizeOf(report);
  reports_.push_back(std::move(report));
}

std::vector<Report> Inbox::TakeUpTo(nanoseconds time) {
  std::vector<Report> due;
  {
    const std::lock_guard lock(mutex_);
    for (Report& report : std::exchange(reports_, {})) {
      if (report.time <= time) backlog_bytes_ -= SizeOf(report);
      (report.time <= time ? due : reports_).push_back(std::move(report));
    }
  }
  std::ranges::stable_sort(due, {}, &Report::time);
  return due;
}

}  // namespace vmp::internal
