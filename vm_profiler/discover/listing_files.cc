#include "vm_profiler/discover/listing_files.h"

namespace vmp::internal {

using namespace std::chrono_literals;

// A JIT maps its dump, since that is how perf learns where the file is.
GrowingFile ListingFiles::FindJitdump(const ListingScope& scope) const {
  const std::string name = "/jit-" + std::to_string(Raw(scope.own_id)) + ".dump";
  std::string path;
  target_.ForEachMapping([&](const MappedRange& mapped) {
    const size_t at = mapped.path.rfind(name);
    if (at != std::string_view::npos) path = mapped.path.substr(0, at + name.size());
    return path.empty();
  });
  if (path.empty()) return GrowingFile();
  return GrowingFile::OpenIn(target_.id(), path).value_or(GrowingFile(scope.root + path));
}

bool ListingFiles::Read(bool may_have_jitdump) {
  // A process may have changed its root directory.
  const ListingScope scope = target_.listing_scope();
  if (const std::string path = scope.root + PerfMapPath(scope.own_id); path != perf_map_.path()) {
    perf_map_ = GrowingFile(path);
    jitdump_ = GrowingFile();
    time_between_searches_ = {};
  }
  if (may_have_jitdump && !has_jitdump() && MonotonicTime() >= search_again_at_) {
    jitdump_ = FindJitdump(scope);
    time_between_searches_ = std::clamp<nanoseconds>(2 * time_between_searches_, 20ms, 2s);
    search_again_at_ = MonotonicTime() + time_between_searches_;
  }
  const nanoseconds deadline = MonotonicTime() + kLongestRead;
  const bool found_news = has_jitdump() && ReadJitdump(scope, deadline);
  return (!IsPerfMapOurs(target_.id()) && ReadPerfMap(scope, deadline)) || found_news;
}

bool ListingFiles::ReadJitdump(const ListingScope& scope, nanoseconds deadline) {
  bool found_news = false;
  while (MonotonicTime() < deadline && jitdump_.ReadMore(scope)) {
    found_news = true;
    if (jitdump_.is_at_start()) jitdump_parser_ = {};
    const nanoseconds now = MonotonicTime();
    for (ListedCode& code : jitdump_parser_.Parse(jitdump_.unread)) {
      // A time in the future is from some other clock, and does not say when the code came.
      if (code.came_by == 0ns || code.came_by > now) {
        code.came_after = {};
        code.came_by = now;
      }
      take_(std::move(code));
    }
  }
  return found_news;
}

bool ListingFiles::ReadPerfMap(const ListingScope& scope, nanoseconds deadline) {
  bool found_news = false;
  nanoseconds began = MonotonicTime();
  for (; began < deadline && perf_map_.ReadMore(scope); began = MonotonicTime()) {
    // A file that is written anew is a snapshot, whose code came at any time since the last one.
    if (perf_map_.is_at_start()) perf_map_was_whole_at_ = perf_map_grew_at_;
    found_news = true;
    const nanoseconds now = MonotonicTime();
    for (ListedCode& code : ParsePerfMap(perf_map_.unread)) {
      code.came_after = perf_map_was_whole_at_;
      code.came_by = now;
      take_(std::move(code));
    }
  }
  if (found_news) perf_map_grew_at_ = began;
  // A file that ends in the middle of a line is buffered, and lacks the newest code.
  if (began < deadline && (found_news || perf_map_.unread.empty())) perf_map_was_whole_at_ = began;
  return found_news;
}

// The child has inherited the mapping of any jitdump too.
void ListingFiles::Inherit(const Ancestor& ancestor) {
  ListingScope scope = target_.listing_scope();
  scope.own_id = ancestor.own_id;
  scope.began_at = ancestor.began_at;
  GrowingFile jitdump = FindJitdump(scope);
  for (JitdumpParser parser; jitdump.ReadMore(scope);) {
    for (ListedCode& code : parser.Parse(jitdump.unread)) {
      if (code.came_by > MonotonicTime()) code.came_after = code.came_by = {};
      if (code.came_by <= ancestor.forked_at) take_(std::move(code));
    }
  }
  for (GrowingFile file(scope.root + PerfMapPath(scope.own_id));
       file.ReadMore(scope, ancestor.perf_map_size);) {
    for (ListedCode& code : ParsePerfMap(file.unread)) take_(std::move(code));
  }
}

}  // namespace vmp::internal
