#include "vm_profiler/discover/jit_listings.h"

#include "codemap/eh_frame/function.h"
#include "codemap/infer/infer.h"
#include "codemap/internal/registry.h"

namespace vmp::internal {

bool JitListings::Refresh(bool met_unknown_code) {
  std::erase_if(ambiguous_, [this](const auto& entry) { return !map_.Describe({entry.first}); });
  return files_.Read(met_unknown_code);
}

// A trace, a basic block or an interpreter is entered with its frame already built, and inference
// would invent a caller for it. Such code gets no rules, so its samples go to the tracer.
UnwindTable JitListings::RulesFor(const ListedCode& code) {
  const AddressRange range = code.region.range;
  InferOptions options;
  for (const Fde& fde : ReadFdes(code.eh_frame, code.eh_frame_address).fdes) {
    if (fde.code.start != range.start || fde.code.size > UINT32_MAX) continue;
    if (const Result<UnwindTable> rules = ImportFunction(fde); rules.ok())
      options.supplied = rules->Slice({}, range.size);
  }
  if (options.supplied.row_count() == 0) {
    if (tracer_ == nullptr) tracer_ = Tracer::Create(target_, Tracer::Samples::kLive);
    if (tracer_ == nullptr) return {};
    tracer_->code().Expire();
    if (!tracer_->IsEnteredByCall(range.start)) return {};
  }
  // A jitdump has a copy of the code too, but some JITs write that before the code is final.
  std::vector<uint8_t> bytes(range.size <= kLargestInferredCode ? range.size : 0);
  if (!target_.Read(range.start, bytes)) return options.supplied;
  const Result<InferredRules> inferred = InferRules(bytes, range.start, options);
  return inferred.ok() ? inferred->rules : options.supplied;
}

void JitListings::Add(ListedCode code) {
  Registry& registry = CodeMapAccess::Of(map_);
  const AddressRange range = code.region.range;
  if (!code.has_plausible_range()) return;
  const bool is_dated = code.came_after == code.came_by;
  const std::vector<RegionId> moved =
      code.moved_from ? registry.Overlapping(Layer::kListed, {*code.moved_from, 1})
                      : std::vector<RegionId>();
  for (const RegionId replaced : registry.Overlapping(Layer::kListed, range)) {
    if (!moved.empty() && replaced == moved[0]) continue;
    // The same code is listed again when a file is rewritten, or by a JIT that writes both files.
    const std::optional<LocationDescription> old = map_.Describe({replaced});
    const bool is_same_code = map_.RangeOf(replaced) == range && old &&
                              code.region.function.name.ends_with(old->frames[0].function.name);
    if (is_same_code && code.source == ListedCode::Source::kPerfMap && files_.has_jitdump()) return;
    if (!is_same_code)
      ambiguous_.try_emplace(replaced, AmbiguousTime{is_dated ? code.came_by : nanoseconds(0)});
  }
  if (!moved.empty()) (void)registry.Move(moved[0], range.start);
  if (code.moved_from) return;
  code.region.rules = RulesFor(code);
  (void)registry.Add(Layer::kListed, std::move(code.region));
}

}  // namespace vmp::internal
