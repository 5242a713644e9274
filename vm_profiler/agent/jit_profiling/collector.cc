// A collector for the JIT Profiling API, by which JITs tell VTune of their code. A JIT loads the
// library that INTEL_JIT_PROFILER64 names, and looks up these two functions. Their names are too
// common for the agent to export, since it would hide the program's own.
#include <array>

#include "vm_profiler/link/agent_link.h"

extern "C" [[gnu::weak]] vmp::internal::ListCodeFunction vmp_agent_list_code;

namespace {

using vmp::internal::LineRun;

enum class Event : uint32_t { kLoad = 13, kUpdate = 15, kLoadV2 = 21, kLoadV3 = 22 };

// What the data of all those events begins with.
struct Method {
  uint32_t id;
  const char* name;
  const void* start;
  uint32_t size;
  uint32_t line_count;
  const LineRun* lines;
};

struct MethodV1 : Method {
  uint32_t class_id;
  const char* class_file;
  const char* source_file;
};

struct MethodV2 : Method {
  const char* class_file;
  const char* source_file;
};

std::string_view TextOf(const char* text) { return text != nullptr ? text : ""; }

int List(const Method& method, const char* source_file) {
  if (vmp_agent_list_code == nullptr) return 0;
  vmp_agent_list_code({vmp::Address::Of(method.start), method.size}, TextOf(method.name),
                      TextOf(source_file),
                      {method.lines, method.lines != nullptr ? method.line_count : 0});
  return 1;
}

}  // namespace

extern "C" {

// Returns 1 to say that a sampling profiler is listening.
[[gnu::visibility("default")]] uint32_t Initialize() {
  return vmp_agent_list_code != nullptr ? 1 : 0;
}

[[gnu::visibility("default")]] int NotifyEvent(Event event, const void* data) {
  if (data == nullptr) return 0;
  if (event == Event::kLoad || event == Event::kUpdate) {
    const auto& method = *static_cast<const MethodV1*>(data);
    return List(method, method.source_file);
  }
  if (event == Event::kLoadV2 || event == Event::kLoadV3) {
    const auto& method = *static_cast<const MethodV2*>(data);
    return List(method, method.source_file);
  }
  return 1;
}

}  // extern "C"
