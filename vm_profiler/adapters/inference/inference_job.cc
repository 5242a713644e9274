#include "vm_profiler/adapters/inference/inference_job.h"

#include <cstring>
#include <map>

#include "vm_profiler/link/agent_link.h"

// It is weak, so it is null unless the process has the agent of `vmp record`.
extern "C" [[gnu::weak]] vmp::internal::SendJobFunction vmp_agent_send_inference_job;

namespace vmp::internal {
namespace {

// The first part of the event.
struct JobHeader {
  Address address;
  UnwindRule whole_frame;
  uint8_t callees_pop_arguments = 0;
  uint8_t first_call_builds_frame = 0;
};

template <typename Element>
EventPart PartOfArray(const std::vector<Element>& array) {
  return {reinterpret_cast<const char*>(array.data()), array.size() * sizeof(Element)};
}

template <typename Element>
std::vector<Element> ArrayIn(EventPart part) {
  std::vector<Element> array(part.size() / sizeof(Element));
  std::copy_n(part.begin(), array.size() * sizeof(Element), reinterpret_cast<char*>(array.data()));
  return array;
}

// No job's rules have these flags, and a bool that is neither 0 nor 1 must not be read as one.
void ClearFlags(UnwindRule& rule) { rule.signal_frame = rule.return_address_signed = false; }

UnwindTable WithKnownCalls(const UnwindTable& inferred, const InferenceJob& job) {
  std::map<CodeOffset, std::optional<UnwindRule>> rows;
  for (const CodeOffset last_byte : job.calls_in_whole_frame) {
    const std::optional<UnwindRule> rule = inferred.RuleAt(last_byte);
    if (rule && (rule->cfa == job.whole_frame.cfa || rule->cfa.base == cpu::kFramePointer))
      continue;
    rows[last_byte] = job.whole_frame;
    const CodeOffset end{Raw(last_byte) + 1};
    if (Raw(end) < job.code.size()) rows[end] = inferred.RuleAt(end);
  }
  if (rows.empty()) return inferred;
  for (size_t i = 0; i < inferred.row_count(); ++i)
    rows.try_emplace(inferred.row(i).start, inferred.row(i).rule);
  UnwindTableBuilder builder;
  for (const auto& [start, rule] : rows) rule ? builder.Add(start, *rule) : builder.AddGap(start);
  const Result<UnwindTable> built = builder.Build();
  return built.ok() ? built.value() : UnwindTable();
}

}  // namespace

std::optional<InferenceJob> InferenceJob::Parse(const std::array<EventPart, kPartCount>& parts) {
  const std::vector<JobHeader> header = ArrayIn<JobHeader>(parts[0]);
  if (header.size() != 1) return std::nullopt;
  InferenceJob job{header[0].address,
                   std::string(parts[1]),
                   {.entries = ArrayIn<InferOptions::Entry>(parts[2]),
                    .callees_pop_arguments = header[0].callees_pop_arguments != 0,
                    .first_call_builds_frame = header[0].first_call_builds_frame != 0},
                   ArrayIn<CodeOffset>(parts[3])};
  std::memcpy(static_cast<void*>(&job.whole_frame), &header[0].whole_frame, sizeof job.whole_frame);
  ClearFlags(job.whole_frame);
  for (InferOptions::Entry& entry : job.options.entries) ClearFlags(entry.rule);
  return job;
}

bool InferenceJob::Serialize(bool (*send)(std::span<const EventPart>)) const {
  const JobHeader header{address, whole_frame, static_cast<uint8_t>(options.callees_pop_arguments),
                         static_cast<uint8_t>(options.first_call_builds_frame)};
  return send(std::array<EventPart, kPartCount>{PartOf(header), code, PartOfArray(options.entries),
                                                PartOfArray(calls_in_whole_frame)});
}

UnwindTable InferenceJob::Run() const {
  const Result<InferredRules> inferred =
      InferRules({reinterpret_cast<const uint8_t*>(code.data()), code.size()}, address, options);
  return WithKnownCalls(inferred.ok() ? inferred->rules : UnwindTable(), *this);
}

UnwindTable InferenceJob::RunOrLeaveToVmp() const {
  const bool is_sent = vmp_agent_send_inference_job != nullptr &&
                       code.size() <= kLargestInferredCode &&
                       Serialize(vmp_agent_send_inference_job);
  return is_sent ? UnwindTable() : Run();
}

}  // namespace vmp::internal
