#include "vm_profiler/outside/code/announced_code.h"

#include "vm_profiler/outside/code/region_reader.h"

namespace vmp::internal {

// Unlike other sources of rules, this allocates in ReadRule. `vmp` walks on one thread, and never
// in a signal handler.
class AnnouncedCode::LazyRules final : public RuleSource {
 public:
  LazyRules(std::shared_ptr<JobOrRules> inferred, size_t size)
      : inferred_(std::move(inferred)), size_(size) {}

  RulePart ImportPartAround(CodeOffset /*offset*/) const override { return {{}, size_, Rules()}; }

  bool ReadRule(CodeOffset offset, LooseRule& out) const override {
    const std::optional<UnwindRule> rule = Rules().RuleAt(offset);
    if (rule) out = {*rule};  // Inferred rules have no expressions.
    return rule.has_value();
  }

 private:
  const UnwindTable& Rules() const {
    if (const auto* job = std::get_if<InferenceJob>(inferred_.get())) *inferred_ = job->Run();
    return std::get<UnwindTable>(*inferred_);
  }

  const std::shared_ptr<JobOrRules> inferred_;
  const size_t size_;
};

void AnnouncedCode::InheritFrom(const AnnouncedCode& parent) {
  for (const auto& [key, announcement] : parent.announcements_) Add(key, announcement);
  first_records_by_table_ = parent.first_records_by_table_;
}

void AnnouncedCode::Add(Key key, Announcement announcement) {
  Remove(key);
  announcement.id_in_our_map = RegionId::kNone;
  announcements_.emplace(key, std::move(announcement));
  not_applied_.insert(key);
}

std::optional<AnnouncedCode::Announcement> AnnouncedCode::Remove(Key key) {
  auto removed = announcements_.extract(key);
  if (removed.empty()) return std::nullopt;
  if (not_applied_.erase(key) == 0) {
    if (key.second == RegionId::kNone) {
      frames_.Deregister(key.first);
    } else {
      (void)map_.Remove(removed.mapped().id_in_our_map);
    }
  }
  return std::move(removed.mapped());
}

void AnnouncedCode::AddInferenceJob(InferenceJob job) {
  const Address address = job.address;
  jobs_awaiting_regions_.insert_or_assign(address, std::move(job));
}

void AnnouncedCode::AddRegion(const RegionEvent& event, std::string_view segments) {
  Announcement added{event.start, event.record, std::make_shared<const std::string>(segments)};
  if (auto job = jobs_awaiting_regions_.extract(event.start))
    added.inferred = std::make_shared<JobOrRules>(std::move(job.mapped()));
  Add({event.code_map, event.id}, std::move(added));
}

void AnnouncedCode::MoveRegion(const RegionEvent& event) {
  if (std::optional<Announcement> moved = Remove({event.code_map, event.id})) {
    moved->start = event.start;
    Add({event.code_map, event.id}, std::move(*moved));
  }
}

void AnnouncedCode::RemoveRegion(const RegionEvent& event) { Remove({event.code_map, event.id}); }

void AnnouncedCode::RegisterFrames(Address first_record, std::string_view records,
                                   Address first_cie, std::string_view earlier_cies,
                                   Address table) {
  if (table != Address() && table != first_record)
    first_records_by_table_.emplace(table, first_record);
  Add({first_record, RegionId::kNone},
      {first_cie, first_record,
       std::make_shared<const std::string>(std::string(records).append(earlier_cies)),
       records.size()});
}

void AnnouncedCode::DeregisterFrames(Address key) {
  Remove({key, RegionId::kNone});
  while (const auto section = first_records_by_table_.extract(key))
    Remove({section.mapped(), RegionId::kNone});
}

void AnnouncedCode::ForgetAll() {
  while (!announcements_.empty()) Remove(announcements_.begin()->first);
  jobs_awaiting_regions_.clear();
}

bool AnnouncedCode::ApplyRegion(Announcement& announcement) {
  std::optional<ForeignRegion> read =
      ReadRegion(SegmentReader(*announcement.bytes), announcement.record, announcement.start);
  if (!read) return false;
  const auto lazy =
      announcement.inferred != nullptr && read->region.rules.row_count() == 0
          ? std::make_shared<LazyRules>(announcement.inferred, read->region.range.size)
          : nullptr;
  const Result<RegionId> id = lazy != nullptr ? CodeMapAccess::Of(map_).AddPending(
                                                    read->layer, std::move(read->region), lazy)
                                              : std::move(*read).AddTo(map_);
  if (!id.ok()) return false;
  announcement.id_in_our_map = id.value();
  return true;
}

bool AnnouncedCode::Apply() {
  bool makes_sense = true;
  for (const Key& key : std::exchange(not_applied_, {})) {
    Announcement& announcement = announcements_.at(key);
    if (key.second != RegionId::kNone) {
      makes_sense &= ApplyRegion(announcement);
      continue;
    }
    const std::span all(reinterpret_cast<const uint8_t*>(announcement.bytes->data()),
                        announcement.bytes->size());
    // A JIT may register data that has no rules, so a failure here is nothing to report.
    (void)frames_.Register({all.first(announcement.size_of_records), announcement.record},
                           {all.subspan(announcement.size_of_records), announcement.start});
  }
  return makes_sense;
}

}  // namespace vmp::internal
