#include "vm_profiler/discover/discovery.h"

#include "codemap/internal/out_of_memory.h"
#include "codemap/internal/registry.h"

namespace vmp::internal {

Discovery::Discovery(Target& target, CodeMap& map)
    : target_(target),
      map_(map),
      modules_(target, map, ModuleTable::Import::kOnDemand),
      listings_mutex_(LockRank::kListings, [this](bool /*was_held*/) { RepairChild(); }) {}

// The parent may not have read all that its JIT had listed, so the child reads that again.
void Discovery::RepairChild() {
  if (reading_process_ == ProcessId{}) return;
  if (listings_ != nullptr) abandoned_listings_ = listings_.release();
  if (ancestors_.size() < decltype(ancestors_)::capacity())
    ancestors_.push_back({reading_process_, MonotonicTime(), SizeOfPerfMap(reading_process_),
                          target_.listing_scope().began_at});
  reading_process_ = target_.id();
}

Discovery::Look Discovery::TakeLook() {
  Look look{.oldest_pinned = CodeMapAccess::Of(map_).epochs().OldestPinned()};
  look.time = MonotonicTime();
  look.ran_out_of_memory = !SkipIfOutOfMemory([&] { look.images = modules_.ListIfChanged(); });
  return look;
}

AmbiguousRegions Discovery::Refresh(std::optional<ImageList> images, bool read_listings) {
  modules_.Refresh(std::move(images));
  AmbiguousRegions ambiguous = modules_.ambiguous_regions();
  if (!read_listings) return ambiguous;
  const std::lock_guard lock(listings_mutex_);
  RefreshListings();
  ambiguous.insert(listings_->ambiguous_regions().begin(), listings_->ambiguous_regions().end());
  return ambiguous;
}

// Code that nobody lists must not cause a refresh at every sample. So after one that was asked for
// and found nothing, walks are not listened to for a while.
void Discovery::RefreshListings() {
  constexpr nanoseconds kRestAfterNoNews = std::chrono::milliseconds(10);
  const bool is_first = listings_ == nullptr;
  if (is_first) {
    reading_process_ = target_.id();
    listings_ = std::make_unique<JitListings>(target_, map_);
    for (const Ancestor& ancestor : ancestors_) listings_->Inherit(ancestor);
  }
  const bool met_unknown_code = was_awaiting_ && !awaits_unknown_code_;
  const bool found_news = listings_->Refresh(met_unknown_code || is_first);
  const nanoseconds now = MonotonicTime();
  if (met_unknown_code && !found_news) await_again_at_ = now + kRestAfterNoNews;
  if (was_awaiting_ && !met_unknown_code) return;
  awaits_unknown_code_ = was_awaiting_ = now >= await_again_at_;
}

}  // namespace vmp::internal
