// What `vmp` sees of this copy of the library. It can always read the descriptor from outside. If
// it has put an agent in the process, the VM's events go to that as well, whether or not the VM has
// a profile of its own running.
#pragma once

#include "codemap/code_map.h"
#include "vm_profiler/profiler.h"

namespace vmp::internal::vmp_contact {

// Call this while the map is still empty. Further calls, from any thread, change nothing.
void PublishCodeMap(CodeMap& map);

// These do nothing if there is no agent. Any thread may call them, but no signal handler.
void NameThisThread(std::string_view name);
void SetThreadSampled(ThreadId thread, bool sampled);
void AddMarker(const Marker& marker, Address caller);
void SetCounter(std::string_view name, int64_t value, CounterUnit unit);
void SetScriptSource(std::string_view file, std::string_view text);

}  // namespace vmp::internal::vmp_contact
