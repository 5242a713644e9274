#include "vm_profiler/verifier.h"

#include <sstream>

#include "vm_profiler/c_abi/boundary.h"

struct vmp_report : vmp::VerifyReport {};  // NOLINT(readability-identifier-naming)

using namespace vmp;
using namespace vmp::internal;

vmp_status vmp_verify(void (*function)(void*), void* context, const vmp_verify_options* options,
                      vmp_report** report) {
  return AtBoundary([&] {
    Required(function, "function");
    const vmp_verify_options in =
        options != nullptr ? ReadSized(options, "options") : vmp_verify_options{};
    VerifyOptions chosen;
    if (in.map != nullptr) chosen.code_map = &in.map->map;
    if (in.walk_copies != 0) chosen.unwinder = VerifyOptions::Unwinder::kRulesOnCopy;
    if (in.frame_pointers != 0) chosen.unwinder = VerifyOptions::Unwinder::kFramePointers;
    if (in.max_steps != 0) chosen.max_steps = in.max_steps;
    if (in.max_depth != 0) chosen.max_depth = in.max_depth;
    if (in.check_walk != nullptr) {
      chosen.check_walk = [&](std::span<const Frame> frames, const WalkResult&) {
        return OrEmpty(in.check_walk(context, reinterpret_cast<const vmp_frame*>(frames.data()),
                                     frames.size()));
      };
    }
    return Give(Verify([&] { function(context); }, chosen), report);
  });
}

void vmp_run_unverified(void (*function)(void*), void* context) {
  RunUnverified([&] { function(context); });
}

uint64_t vmp_report_steps(const vmp_report* report) { return report->steps; }

uint64_t vmp_report_exact_steps(const vmp_report* report) { return report->exact_steps; }

vmp_status vmp_write_report(const vmp_report* report, vmp_sink sink, void* context) {
  return AtBoundary([&] {
    std::ostringstream out;
    out << Required(report, "report");
    return WriteTo(sink, context, out.view());
  });
}

void vmp_report_free(vmp_report* report) { delete report; }
