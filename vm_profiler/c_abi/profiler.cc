#include "vm_profiler/profiler.h"

#include <sstream>

#include "vm_profiler/c_abi/boundary.h"
#include "vm_profiler/export.h"
#include "vm_profiler/os/interrupts.h"
#include "vm_profiler/session/this_process.h"
#include "vm_profiler/view.h"

using namespace vmp;
using namespace vmp::internal;

namespace {

// The handle is made first, since a lack of memory for it afterwards would lose the profile.
Status GiveWindow(Result<Profile> (*take)(), vmp_profile** given) {
  auto handle = std::make_unique<vmp_profile>();
  Result<Profile> profile = take();
  if (!profile.ok()) return profile.error();
  static_cast<Profile&>(*handle) = std::move(profile).value();
  if (given != nullptr) *given = handle.release();
  return {};
}

}  // namespace

vmp_status vmp_register_this_thread(const char* name) {
  return AtBoundary([name] { return RegisterThisThread(OrEmpty(name)); });
}

void vmp_unregister_this_thread() { UnregisterThisThread(); }

int64_t vmp_this_thread_id() { return Raw(ThisThreadId()); }

vmp_status vmp_set_thread_sampled(int64_t thread_id, int sampled) {
  return AtBoundary([&] { return SetThreadSampled(ThreadId{thread_id}, sampled != 0); });
}

uint64_t vmp_block_interrupts() { return BlockInterrupts(); }

void vmp_unblock_interrupts(uint64_t token) { UnblockInterrupts(token); }

vmp_status vmp_start(const vmp_options* options) {
  return AtBoundary([options] {
    const vmp_options in = options != nullptr ? ReadSized(options, "options") : vmp_options{};
    if (in.reserved != 0)
      throw std::invalid_argument("options sets members that this release does not have");
    ProfilerOptions chosen{
        .clock = Choose(std::array{Clock::kCpu, Clock::kCpuTimer, Clock::kTaskClock, Clock::kWall,
                                   Clock::kNone},
                        in.clock, "the clock"),
        .signal = in.signal,
        .keep_last = nanoseconds(in.keep_last_ns),
        .name_native_code = in.leave_native_code_unnamed == 0,
        .read_jit_listings = in.read_jit_listings != 0,
        .sample_all_threads = in.sample_all_threads != 0,
        .keep_code = in.keep_code != 0};
    if (in.hz != 0) chosen.hz = in.hz;
    if (in.max_depth != 0) chosen.max_depth = in.max_depth;
    if (in.buffer_bytes != 0) chosen.buffer_bytes = in.buffer_bytes;
    return StartProfiling(chosen);
  });
}

vmp_status vmp_pause() { return AtBoundary(PauseProfiling); }

vmp_status vmp_resume() { return AtBoundary(ResumeProfiling); }

vmp_status vmp_take_snapshot(vmp_profile** profile) {
  return AtBoundary([profile] {
    Required(profile, "profile");
    return GiveWindow(TakeSnapshot, profile);
  });
}

vmp_status vmp_stop(vmp_profile** profile) {
  return AtBoundary([profile] { return GiveWindow(StopProfiling, profile); });
}

int64_t vmp_now_ns() { return MonotonicTime().count(); }

[[gnu::noinline]] vmp_status vmp_add_marker(const vmp_marker* marker) {
  return AtBoundary([marker, caller = Address::Of(__builtin_return_address(0))] {
    const vmp_marker in = ReadSized(marker, "marker");
    Marker added{
        .name = OrEmpty(in.name), .detail = OrEmpty(in.detail), .with_stack = in.with_stack != 0};
    if (in.start_ns != 0) added.start.emplace(nanoseconds(in.start_ns));
    AddMarkerFrom(added, caller);
    return Status();
  });
}

vmp_status vmp_set_counter(const char* name, int64_t value, vmp_unit unit) {
  return AtBoundary([&] {
    SetCounter(RequiredText(name, "name"), value,
               Choose(std::array{CounterUnit::kNumber, CounterUnit::kBytes}, unit, "the unit"));
    return Status();
  });
}

vmp_status vmp_set_script_source(const char* file, const char* text, size_t text_size) {
  return AtBoundary([&] {
    SetScriptSource(RequiredText(file, "file"),
                    {ArrayOf(text, text_size, "text").data(), text_size});
    return Status();
  });
}

vmp_status vmp_set_metric(vmp_profile* profile, vmp_metric metric) {
  return AtBoundary([&] {
    using enum Profile::Metric;
    Required(profile, "profile").metric =
        Choose(std::array{kTime, kAllocatedBytes, kLiveBytes}, metric, "the metric");
    return Status();
  });
}

vmp_status vmp_cut_to_label(const vmp_profile* profile, const char* key, const char* value,
                            vmp_profile** cut) {
  return AtBoundary([&] {
    return Give(
        Result(CutToLabel(Required(profile, "profile"), RequiredText(key, "key"), OrEmpty(value))),
        cut);
  });
}

vmp_status vmp_apply_view(const vmp_profile* profile, const vmp_view* view, vmp_profile** viewed) {
  return AtBoundary([&] {
    const vmp_view in = ReadSized(&Required(view, "view"), "view");
    View chosen{.script_only = in.script_only != 0,
                .merge_tiers = in.merge_tiers != 0,
                .function = std::string(OrEmpty(in.function)),
                .thread = std::string(OrEmpty(in.thread)),
                .from = nanoseconds(in.from_ns)};
    if (in.to_ns != 0) chosen.to = nanoseconds(in.to_ns);
    return Give(ApplyView(Required(profile, "profile"), chosen), viewed);
  });
}

vmp_status vmp_name_native_code(const vmp_profile* profile, vmp_profile** named) {
  return AtBoundary(
      [&] { return Give(Result(NameNativeCode(Required(profile, "profile"))), named); });
}

vmp_status vmp_check_profile_path(const char* path) {
  return AtBoundary([path] { return CheckProfilePath(std::string(RequiredText(path, "path"))); });
}

vmp_status vmp_save_profile(const vmp_profile* profile, const char* path) {
  return AtBoundary([&] {
    return SaveProfile(Required(profile, "profile"), std::string(RequiredText(path, "path")));
  });
}

vmp_status vmp_export(const vmp_profile* profile, const char* extension, vmp_sink sink,
                      void* context) {
  return AtBoundary([&]() -> Status {
    const Result<Format> format = FormatForPath(RequiredText(extension, "extension"));
    if (!format.ok()) return format.error();
    std::ostringstream out;
    const Status exported = Export(Required(profile, "profile"), format.value(), out);
    return exported.ok() ? WriteTo(sink, context, out.view()) : exported;
  });
}

vmp_status vmp_summarize(const vmp_profile* profile, vmp_sink sink, void* context) {
  return AtBoundary(
      [&] { return WriteTo(sink, context, Summarize(Required(profile, "profile"))); });
}

void vmp_profile_free(vmp_profile* profile) { delete profile; }
