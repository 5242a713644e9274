#pragma once

#include "vm_profiler/outside/followed_process.h"
#include "vm_profiler/outside/system/agent_reader.h"

namespace vmp::internal {

inline constexpr const char* kDroppedEventsProblem =
    "some allocations, markers or code could not be sent, because vmp or a sender had stalled";

// Applies one of an agent's events to its process. The events that begin a process or a program are
// for the caller to deal with first. The event is not trusted. While `is_recording` is false, time
// samples are dropped.
void ApplyAgentEvent(const AgentEvent& event, nanoseconds time, const Plan& plan, bool is_recording,
                     FollowedProcess& process);

}  // namespace vmp::internal
