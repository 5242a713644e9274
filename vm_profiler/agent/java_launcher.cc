// JAVA_TOOL_OPTIONS would be simpler, but the JVM prints a line whenever that is set, and programs
// that parse the output of `java -version` trip over it.
#include "vm_profiler/agent/java_launcher.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "vm_profiler/agent/agent.h"
#include "vm_profiler/agent/next.h"
#include "vm_profiler/agent/vm_adapters.h"

// The launcher's main calls this function of libjli.so, with @argfiles already expanded.
extern "C" int JLI_Launch(  // NOLINT(readability-identifier-naming)
    int argc, char** argv, int tool_argc, const char** tool_argv, int class_count,
    const char** classes, const char* full_version, const char* short_version, const char* program,
    const char* launcher, uint8_t is_tool, uint8_t expands_wildcards, uint8_t has_no_console,
    int32_t policy);

namespace vmp::cli {
namespace {

using Arguments = std::span<const char* const>;

constinit bool is_enabled = false;

std::string AdapterPath() { return AdapterDirectory() + "hotspot.so"; }

// A JVM that may write a class archive refuses to start with an agent. The last two options name
// files, which may hold any of the others.
const char* FindForbiddingOption(const char* text) {
  for (const char* option : {"-Xshare:dump", "-XX:+DumpSharedSpaces", "-XX:ArchiveClassesAtExit",
                             "-XX:+AutoCreateSharedArchive", "-XX:+RecordDynamicDumpInfo",
                             "-XX:AOTMode=record", "-XX:AOTMode=create", "-XX:AOTCacheOutput",
                             "-XX:AOTConfiguration", "-XX:Flags=", "-XX:VMOptionsFile"}) {
    if (text != nullptr && std::string_view(text).find(option) != std::string_view::npos)
      return option;
  }
  return nullptr;
}

Status CheckAdapterCanLoad(Arguments arguments) {
  const std::string path = AdapterPath();
  if (access(path.c_str(), R_OK) != 0) return InvalidArgument("it is not installed");
  if (path.find('=') != std::string::npos)
    return InvalidArgument("the JVM cannot load it from a path with '='");
  std::vector<const char*> options(arguments.begin(), arguments.end());
  for (const char* name : {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"})
    options.push_back(std::getenv(name));
  for (const char* text : options) {
    if (const char* option = FindForbiddingOption(text))
      return InvalidArgument(std::string("the JVM may refuse it with ") + option);
  }
  return {};
}

// Returns the arguments and their final null, with the adapter's option if it can be loaded. They
// are never freed, since the launcher keeps pointers to them.
std::span<char*> WithAdapter(std::span<char*> arguments, bool is_tool) {
  const hook_support::ScopedOwnWork own_work;
  if (const Status checked = CheckAdapterCanLoad(arguments); !checked.ok()) {
    agent::ReportProblem("the HotSpot adapter was not loaded, since " + checked.error().message);
    return arguments;
  }
  static auto* const option =
      new std::string((is_tool ? "-J-agentpath:" : "-agentpath:") + AdapterPath());
  static auto* const extended = new std::vector(arguments.begin(), arguments.end());
  extended->insert(extended->begin() + 1, option->data());
  return *extended;
}

constinit Next<decltype(JLI_Launch)> next_launch("JLI_Launch");

}  // namespace

void EnableHotSpotAdapter() { is_enabled = true; }

bool CanLoadHotSpotAdapter(Arguments arguments) { return CheckAdapterCanLoad(arguments).ok(); }

}  // namespace vmp::cli

int JLI_Launch(int argc, char** argv, int tool_argc, const char** tool_argv, int class_count,
               const char** classes, const char* full_version, const char* short_version,
               const char* program, const char* launcher, uint8_t is_tool,
               uint8_t expands_wildcards, uint8_t has_no_console, int32_t policy) {
  using namespace vmp::cli;
  std::span arguments(argv, static_cast<size_t>(argc) + 1);
  if (std::exchange(is_enabled, false) && argc > 0)
    arguments = WithAdapter(arguments, is_tool != 0);
  auto* launch = next_launch.get();
  // A program may have loaded the library for itself alone, where RTLD_NEXT does not look.
  if (launch == nullptr) {
    launch = reinterpret_cast<decltype(launch)>(
        dlsym(dlopen("libjli.so", RTLD_LAZY | RTLD_NOLOAD), "JLI_Launch"));
  }
  return launch(static_cast<int>(arguments.size() - 1), arguments.data(), tool_argc, tool_argv,
                class_count, classes, full_version, short_version, program, launcher, is_tool,
                expands_wildcards, has_no_console, policy);
}
