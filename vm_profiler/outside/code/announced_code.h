#pragma once

#include <map>
#include <set>
#include <variant>

#include "codemap/internal/pending_rules.h"
#include "vm_profiler/adapters/inference/inference_job.h"
#include "vm_profiler/discover/registered_frames.h"
#include "vm_profiler/link/events.h"

namespace vmp::internal {

// The code that a process has announced through its agent: a VM's regions, and the unwind data that
// JITs register. An announcement is kept as it came, and is decoded only when a walk is due. Code
// that dies between two samples then costs little, and so does a fork. One thread at a time.
class AnnouncedCode {
 public:
  AnnouncedCode(const Target& target, CodeMap& map) : map_(map), frames_(target, map) {}

  void InheritFrom(const AnnouncedCode& parent);

  // The job gives its rules to the next region that is added for the same code.
  void AddInferenceJob(InferenceJob job);
  void AddRegion(const RegionEvent& event, std::string_view segments);
  void MoveRegion(const RegionEvent& event);
  void RemoveRegion(const RegionEvent& event);
  void RegisterFrames(Address first_record, std::string_view records, Address first_cie,
                      std::string_view earlier_cies, Address table = {});
  // Takes the first record, or the table that had it.
  void DeregisterFrames(Address key);
  // After an announcement was lost, any of the others may be out of date.
  void ForgetAll();

  // Brings the code map up to date. Returns false if some announcement made no sense.
  bool Apply();

 private:
  // A region's map and id, or a registration's address and RegionId::kNone.
  using Key = std::pair<Address, RegionId>;
  class LazyRules;
  // A job until some walk needs it, and then its result. The children of a fork share it.
  using JobOrRules = std::variant<InferenceJob, UnwindTable>;
  // For a registration, `start` is where its earlier CIEs were. They follow its records in `bytes`.
  struct Announcement {
    Address start;
    Address record;
    std::shared_ptr<const std::string> bytes;
    size_t size_of_records = 0;
    RegionId id_in_our_map = RegionId::kNone;
    std::shared_ptr<JobOrRules> inferred;  // Null unless the region came with a job.
  };

  void Add(Key key, Announcement announcement);
  std::optional<Announcement> Remove(Key key);
  bool ApplyRegion(Announcement& announcement);

  CodeMap& map_;
  RegisteredFrames frames_;
  std::map<Key, Announcement> announcements_;
  std::set<Key> not_applied_;
  std::map<Address, InferenceJob> jobs_awaiting_regions_;
  std::multimap<Address, Address> first_records_by_table_;
};

}  // namespace vmp::internal
