#include "vm_profiler/discover/jit_listings.h"

#include "codemap/infer/infer.h"
#include "codemap/internal/registry.h"
#include "vm_profiler/os/threads.h"

namespace vmp::internal {

using namespace std::chrono_literals;

// A JIT maps its dump, since that is how perf learns where the file is.
std::string JitListings::FindJitdump(const ListingScope& scope) const {
  const std::string name = "/jit-" + std::to_string(Raw(scope.own_id)) + ".dump";
  std::string path;
  target_.ForEachMapping([&](const MappedRange& mapped) {
    if (mapped.path.ends_with(name)) path = scope.root + std::string(mapped.path);
    return path.empty();
  });
  return path;
}

bool JitListings::Refresh(bool met_unknown_code) {
  std::erase_if(ambiguous_, [this](const auto& entry) { return !map_.Describe({entry.first}); });
  // A process may have changed its root directory.
  const ListingScope scope = target_.listing_scope();
  if (const std::string path = scope.root + PerfMapPath(scope.own_id); path != perf_map_.path()) {
    perf_map_ = GrowingFile(path);
    jitdump_ = GrowingFile();
    time_between_searches_ = {};
  }
  if (met_unknown_code && jitdump_.path().empty() && MonotonicTime() >= search_again_at_) {
    jitdump_ = GrowingFile(FindJitdump(scope));
    time_between_searches_ = std::clamp<nanoseconds>(2 * time_between_searches_, 20ms, 2s);
    search_again_at_ = MonotonicTime() + time_between_searches_;
  }

  const bool has_jitdump = !jitdump_.path().empty();
  if (!has_jitdump && IsPerfMapOurs(target_.id())) return false;
  GrowingFile& file = has_jitdump ? jitdump_ : perf_map_;
  const nanoseconds deadline = MonotonicTime() + kLongestRefresh;
  bool found_news = false;
  while (MonotonicTime() < deadline && file.ReadMore(scope)) {
    found_news = true;
    if (file.is_at_start()) jitdump_parser_ = {};
    for (ListedCode& code :
         has_jitdump ? jitdump_parser_.Parse(file.unread) : ParsePerfMap(file.unread))
      Add(std::move(code));
  }
  return found_news;
}

// The child has inherited the mapping of any jitdump too.
void JitListings::Inherit(const Ancestor& ancestor) {
  ListingScope scope = target_.listing_scope();
  scope.own_id = ancestor.own_id;
  scope.began_at = ancestor.began_at;
  if (GrowingFile jitdump(FindJitdump(scope)); !jitdump.path().empty()) {
    for (JitdumpParser parser; jitdump.ReadMore(scope);) {
      for (ListedCode& code : parser.Parse(jitdump.unread)) {
        if (code.time > ancestor.forked_at && code.time <= MonotonicTime()) return;
        Add(std::move(code));
      }
    }
    return;
  }
  for (GrowingFile file(scope.root + PerfMapPath(scope.own_id));
       file.ReadMore(scope, ancestor.perf_map_size);) {
    for (ListedCode& code : ParsePerfMap(file.unread)) Add(std::move(code));
  }
}

void JitListings::Add(ListedCode code) {
  Registry& registry = CodeMapAccess::Of(map_);
  const AddressRange range = code.region.range;
  if (range.size == 0 || range.size > UINT32_MAX || range.start == Address() ||
      range.end() < range.start)
    return;
  // A time in the future is from some other clock, and does not say when the code arrived.
  const nanoseconds since = code.time <= MonotonicTime() ? code.time : 0ns;
  const std::vector<RegionId> moved =
      code.moved_from ? registry.Overlapping(Layer::kListed, {*code.moved_from, 1})
                      : std::vector<RegionId>();
  bool has_replaced = false;
  for (const RegionId replaced : registry.Overlapping(Layer::kListed, range)) {
    if (!moved.empty() && replaced == moved[0]) continue;
    ambiguous_.try_emplace(replaced, AmbiguousTime{since});
    has_replaced = true;
  }
  const auto note_arrival = [&](RegionId id) {
    if (has_replaced) successors_[id] = {.until = since != 0ns ? since : MonotonicTime()};
  };
  if (!moved.empty() && registry.Move(moved[0], range.start).ok()) note_arrival(moved[0]);
  if (code.moved_from) return;

  if (code.bytes.empty() && range.size <= kLargestInferredCode) {
    code.bytes.resize(range.size);
    if (!target_.Read(range.start, code.bytes)) code.bytes.clear();
  }
  if (const Result<InferredRules> inferred = InferRules(code.bytes, range.start); inferred.ok())
    code.region.rules = inferred->rules;
  if (const Result<RegionId> id = registry.Add(Layer::kListed, std::move(code.region)); id.ok())
    note_arrival(id.value());
}

}  // namespace vmp::internal
