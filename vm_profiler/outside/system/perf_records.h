#pragma once

#include <span>

#include "vm_profiler/outside/system/inbox.h"

namespace vmp::internal {

// What the events of perf_events.h put in their samples, and at the end of their other records.
uint64_t SampleFields();
uint64_t TrailerFields();

// Parses one record of a perf ring. It gives nothing for one that is of no use to us. The report
// has no CPU yet, and that of a loss has no time. With `keep_stack` false, a sample has no stack.
std::optional<Report> ParsePerfRecord(std::span<const uint8_t> record, bool keep_stack);

}  // namespace vmp::internal
