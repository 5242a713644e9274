#include "vm_profiler/outside/code/announced_code.h"

#include "vm_profiler/outside/code/region_reader.h"

namespace vmp::internal {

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

void AnnouncedCode::AddRegion(const RegionEvent& event, std::string_view segments) {
  Add({event.code_map, event.id},
      {event.start, event.record, std::make_shared<const std::string>(segments)});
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
}

bool AnnouncedCode::Apply() {
  bool makes_sense = true;
  for (const Key& key : std::exchange(not_applied_, {})) {
    auto& [start, record, bytes, size_of_records, id_in_our_map] = announcements_.at(key);
    if (key.second == RegionId::kNone) {
      const std::span all(reinterpret_cast<const uint8_t*>(bytes->data()), bytes->size());
      // A JIT may register data that has no rules, so a failure here is nothing to report.
      (void)frames_.Register({all.first(size_of_records), record},
                             {all.subspan(size_of_records), start});
    } else if (std::optional<ForeignRegion> region =
                   ReadRegion(SegmentReader(*bytes), record, start)) {
      const Result<RegionId> id = std::move(*region).AddTo(map_);
      if (id.ok()) id_in_our_map = id.value();
      makes_sense &= id.ok();
    } else {
      makes_sense = false;
    }
  }
  return makes_sense;
}

}  // namespace vmp::internal
