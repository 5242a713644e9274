// Lets C read a profile's threads, samples and frames.
#include "vm_profiler/c_abi/boundary.h"

using namespace vmp;
using namespace vmp::internal;

namespace {

Error NoSuch(const char* item, size_t index) {
  return {ErrorCode::kNotFound, std::string("there is no ") + item + ' ' + std::to_string(index)};
}

// StackIndex::kNone wraps around to 0.
vmp_stack_id StackForC(StackIndex stack) { return Raw(stack) + 1; }

const char* WhyIncomplete(const Profile::Sample& sample) {
  if (sample.quality == Profile::Sample::Quality::kNoStack) return "no stack";
  return sample.quality == Profile::Sample::Quality::kComplete ? nullptr : ReasonForC(sample.end);
}

}  // namespace

vmp_status vmp_profile_thread(const vmp_profile* profile, size_t thread, vmp_thread_info* info) {
  return AtBoundary([&]() -> Status {
    CheckSizeIsSet(info, "info");
    if (thread >= Required(profile, "profile").threads.size()) return NoSuch("thread", thread);
    const Profile::Thread& found = profile->threads[thread];
    WriteSized({.id = Raw(found.id),
                .name = found.name.c_str(),
                .failure = found.failure.empty() ? nullptr : found.failure.c_str(),
                .sample_count = found.samples.size(),
                .interrupts = found.counts.interrupts,
                .lost_to_full_buffer = found.counts.lost_to_full_buffer,
                .lost_to_overload = found.counts.lost_to_overload},
               info);
    return {};
  });
}

vmp_status vmp_profile_sample(const vmp_profile* profile, size_t thread, size_t sample,
                              vmp_sample_info* info) {
  return AtBoundary([&]() -> Status {
    CheckSizeIsSet(info, "info");
    if (thread >= Required(profile, "profile").threads.size()) return NoSuch("thread", thread);
    if (sample >= profile->threads[thread].samples.size()) return NoSuch("sample", sample);
    const Profile::Sample& found = profile->threads[thread].samples[sample];
    WriteSized({.time_ns = found.time.count(),
                .weight_ns = found.weight,
                .cpu_time_ns = found.cpu_time.count(),
                .stack = StackForC(found.stack),
                .why_incomplete = WhyIncomplete(found)},
               info);
    return {};
  });
}

vmp_status vmp_profile_frame(const vmp_profile* profile, vmp_stack_id stack, vmp_frame_info* info) {
  return AtBoundary([&]() -> Status {
    CheckSizeIsSet(info, "info");
    const Profile& from = Required(profile, "profile");
    if (stack == 0 || stack > from.stacks.size()) return NoSuch("stack", stack);
    const Profile::Stack& found = from[StackIndex{stack - 1}];
    const Profile::Frame& frame = from[found.frame];
    const Profile::Function& function = from[frame.function];
    WriteSized({.caller = StackForC(found.caller),
                .function = {function.name.c_str(), function.file.c_str(), function.line},
                .line = frame.position.line,
                .column = frame.position.column,
                .tier = TierForC(frame.tier),
                .is_inlined = frame.inline_depth > 0 ? 1 : 0,
                .is_note = function.kind == Profile::Function::Kind::kNote ? 1 : 0},
               info);
    return {};
  });
}
