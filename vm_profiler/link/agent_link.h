// How the library passes a VM's events to the agent of `vmp record`, if the process has one.
#pragma once

#include "vm_profiler/chain/program.h"
#include "vm_profiler/link/descriptor.h"
#include "vm_profiler/link/events.h"

namespace vmp::internal {

// Any thread may call these, but no signal handler. They allocate nothing, take no lock and keep
// errno. If `vmp` is behind they wait for it, and once the recording has ended they do nothing.
struct AgentLink {
  bool (*is_recording)();
  void (*send)(EventKind kind, std::span<const EventPart> parts);
  // Sends the calling thread's labels too, and its stack from the frame that has the return address
  // `caller`. With no `caller`, the stack is empty.
  void (*send_with_stack)(EventKind kind, std::span<const EventPart> parts, Address caller);
  // Says that the calling thread's frames cannot be walked without these records.
  void (*adopt_stacks)(const ThreadStacks& stacks);
  uint64_t (*allocation_interval)();  // Zero if allocations are not sampled.
  // Has the agent read a frame chain whenever it copies a stack. It allocates only if it fails.
  void (*adopt_chain)(const ChainProgram& program);
};

// The agent exports a function of this name and type. It returns null if there is no recording, or
// if `version` is not its Descriptor::kVersion. `is_own_work` says whether the calling thread is
// within the library, whose allocations are not to be sampled.
inline constexpr const char* kLinkFunction = "vmp_agent_link";
using LinkFunction = const AgentLink*(uint32_t version, bool (*is_own_work)());

// The agent exports this too, as vmp_agent_list_code, for the collector of the JIT Profiling API.
// Any thread may call it, but no signal handler.
using ListCodeFunction = void(AddressRange code, std::string_view name, std::string_view file,
                              std::span<const LineRun> lines);

// And this, as vmp_agent_send_inference_job, for the adapters. The same threads may call it.
// It returns false if the process is not being recorded through its agent.
using SendJobFunction = bool(std::span<const EventPart> parts);

// This environment variable holds the path through which an agent opens the channel.
inline constexpr const char* kChannelVariable = "VMP_RECORD_CHANNEL";

}  // namespace vmp::internal
