#include "vm_profiler/interop/jit_listings.h"

#include "codemap/infer/infer.h"
#include "codemap/internal/registry.h"
#include "vm_profiler/platform/mapping.h"
#include "vm_profiler/platform/threads.h"

namespace vmp::internal {

using namespace std::chrono_literals;

// Code that nobody lists must not wake the collector at every sample.
void JitListings::Refresh(MistakableRegions& mistakable) {
  const bool met_unknown_code = is_listening_ && !wants_to_hear_;
  const bool found_news = ReadFiles(met_unknown_code, mistakable);
  const nanoseconds now = MonotonicTime();
  if (met_unknown_code && !found_news) listen_again_at_ = now + 10ms;
  if (is_listening_ && !met_unknown_code) return;
  wants_to_hear_ = is_listening_ = now >= listen_again_at_;
}

bool JitListings::ReadFiles(bool met_unknown_code, MistakableRegions& mistakable) {
  // The child of a fork keeps the regions, but has files of its own.
  if (const std::string path = PerfMapPath(); path != perf_map_.path()) {
    perf_map_ = GrowingFile(path);
    jitdump_ = GrowingFile();
    time_between_searches_ = {};
  }
  if (met_unknown_code && jitdump_.path().empty() && MonotonicTime() >= search_again_at_) {
    jitdump_ = GrowingFile(FindJitdump());
    time_between_searches_ = std::clamp<nanoseconds>(2 * time_between_searches_, 20ms, 2s);
    search_again_at_ = MonotonicTime() + time_between_searches_;
  }

  const bool has_jitdump = !jitdump_.path().empty();
  if (!has_jitdump && IsPerfMapOurs()) return false;
  GrowingFile& file = has_jitdump ? jitdump_ : perf_map_;
  // A JIT that lists code faster than this reads it must not keep the collector from the samples.
  const nanoseconds deadline = MonotonicTime() + 200ms;
  bool found_news = false;
  while (MonotonicTime() < deadline && file.ReadMore()) {
    found_news = true;
    if (file.is_at_start()) jitdump_parser_ = {};
    for (ListedCode& code :
         has_jitdump ? jitdump_parser_.Parse(file.unread) : ParsePerfMap(file.unread))
      Add(std::move(code), mistakable);
  }
  return found_news;
}

void JitListings::Add(ListedCode code, MistakableRegions& mistakable) {
  Registry& registry = CodeMapAccess::Of(map_);
  const AddressRange range = code.region.range;
  if (range.size == 0 || range.size > UINT32_MAX || range.start == Address() ||
      range.end() < range.start)
    return;
  // A time from some other clock says nothing.
  const nanoseconds since = code.time <= MonotonicTime() ? code.time : 0ns;
  const std::vector<RegionId> moved =
      code.moved_from ? registry.Overlapping(Layer::kListed, {*code.moved_from, 1})
                      : std::vector<RegionId>();
  for (const RegionId replaced : registry.Overlapping(Layer::kListed, range)) {
    if (moved.empty() || replaced != moved[0]) mistakable.try_emplace(replaced, since);
  }
  if (!moved.empty()) (void)registry.Move(moved[0], range.start);
  if (code.moved_from) return;

  if (code.bytes.empty() && range.size <= kLargestInferredCode) {
    code.bytes.resize(range.size);
    if (!TryCopyMemory(range.start, code.bytes)) code.bytes.clear();
  }
  if (const Result<InferredRules> inferred = InferRules(code.bytes, range.start); inferred.ok())
    code.region.rules = inferred->rules;
  (void)registry.Add(Layer::kListed, std::move(code.region));
}

}  // namespace vmp::internal
