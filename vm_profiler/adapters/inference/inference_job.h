// Inference is most of what an adapter costs, and most code is never sampled. So under `vmp record`
// an adapter sends the code itself, and `vmp` infers its rules when a walk first needs one.
#pragma once

#include <optional>
#include <string>

#include "codemap/infer/infer.h"
#include "vm_profiler/link/events.h"

namespace vmp::internal {

// All that it takes to infer one region's rules, at any time and in any process. Any thread may use
// one, but no signal handler.
struct InferenceJob {
  static constexpr size_t kPartCount = 4;

  // From the parts of a kInferenceJob event, which need not be trusted.
  static std::optional<InferenceJob> Parse(const std::array<EventPart, kPartCount>& parts);
  // Calls `send` with those parts, and returns its result.
  bool Serialize(bool (*send)(std::span<const EventPart>)) const;

  // Returns an empty table if inference fails.
  UnwindTable Run() const;
  // Runs the job, or leaves it to `vmp` and returns an empty table. Either way, the calling thread
  // must add the code's region next, with the table that this returns.
  UnwindTable RunOrLeaveToVmp() const;

  Address address;
  std::string code;
  InferOptions options;  // `supplied` is not used.
  // Where the VM knows better than inference: the last byte of each call that is made with a whole
  // frame, and the rule for that frame.
  std::vector<CodeOffset> calls_in_whole_frame;
  UnwindRule whole_frame;
};

}  // namespace vmp::internal
