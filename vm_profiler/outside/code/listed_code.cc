#include "vm_profiler/outside/code/listed_code.h"

#include <filesystem>

namespace vmp::internal {

using namespace std::chrono_literals;

void ListedCodeOfProcess::InheritFrom(const ListedCodeOfProcess& parent, nanoseconds forked_at) {
  // The child can read the other sources for itself.
  owners_.InheritFrom(parent.owners_, ListedCode::Source::kProfilingApi);
  ancestors_ = parent.ancestors_;
  const ListingScope scope = parent.target_.listing_scope();
  std::error_code missing;
  const uint64_t size = std::filesystem::file_size(scope.root + PerfMapPath(scope.own_id), missing);
  if (!missing || HasJitdump())
    ancestors_.push_back({scope.own_id, forked_at, missing ? 0 : size, scope.began_at});
}

bool ListedCodeOfProcess::HasJitdump() const {
  bool has_jitdump = false;
  target_.ForEachMapping([&has_jitdump](const MappedRange& mapped) {
    has_jitdump = mapped.path.ends_with(".dump") || mapped.path.ends_with(".dump (deleted)");
    return !has_jitdump;
  });
  return has_jitdump;
}

void ListedCodeOfProcess::Read(bool has_generated_code) {
  if (!std::exchange(has_read_, true)) {
    for (const Ancestor& ancestor : ancestors_) files_.Inherit(ancestor);
  }
  const bool may_have_jitdump = !files_.has_jitdump() && HasJitdump();
  // A long listing comes in slices, and the samples can wait for all of them.
  const nanoseconds deadline = MonotonicTime() + 10s;
  for (nanoseconds slice_began = MonotonicTime(); files_.Read(may_have_jitdump);) {
    const nanoseconds now = MonotonicTime();
    if (now - std::exchange(slice_began, now) < ListingFiles::kLongestRead || now > deadline) break;
  }
  if (!has_generated_code) return;
  const nanoseconds last_read_at = std::exchange(objects_read_at_, MonotonicTime());
  objects_.Read([&](JitObject object) { AddObject(std::move(object), last_read_at); });
}

void ListedCodeOfProcess::Add(ListedCode code) {
  if (!code.has_plausible_range()) return;
  // A perf map may only be repeating what the jitdump has said.
  if (code.source != ListedCode::Source::kPerfMap)
    AddUnwindData(code.region.range, code.eh_frame_address, code.eh_frame);
  owners_.Add(std::move(code));
}

void ListedCodeOfProcess::AddObject(JitObject object, nanoseconds came_after) {
  if (object.functions.empty()) return;
  const AddressRange first = object.functions.front().range;
  const nanoseconds now = MonotonicTime();
  for (Region& function : object.functions) {
    Add({.region = std::move(function),
         .source = ListedCode::Source::kDebugger,
         .came_after = came_after,
         .came_by = now});
  }
  const Address loaded = object.loaded_eh_frame.start;
  if (loaded != Address() && !target_.Read(loaded, object.eh_frame)) return;
  // With no address of its own, the data can hold only absolute ones, and any key will do.
  AddUnwindData(first, loaded != Address() ? loaded : first.start, object.eh_frame);
}

// Nothing says when listed code is freed, so its unwind data goes when other code takes its place.
void ListedCodeOfProcess::AddUnwindData(AddressRange code, Address address,
                                        std::span<const uint8_t> eh_frame) {
  auto old = unwind_data_.lower_bound(code.start);
  if (old != unwind_data_.begin() && std::prev(old)->second.first > code.start) --old;
  for (; old != unwind_data_.end() && old->first < code.end(); old = unwind_data_.erase(old))
    announced_.DeregisterFrames(old->second.second);
  if (eh_frame.empty()) return;
  announced_.RegisterFrames(
      address, {reinterpret_cast<const char*>(eh_frame.data()), eh_frame.size()}, Address(), "");
  unwind_data_[code.start] = {code.end(), address};
}

}  // namespace vmp::internal
