// Keeps tools in step with the generated code in the process's code map. Any thread may call these,
// but no signal handler.
#pragma once

#include <memory>

#include "vm_profiler/publish/tool.h"

namespace vmp::internal::code_feed {

// Publishes all present code to the tool. Does nothing if one of the same name is running.
Status Start(std::unique_ptr<Tool> tool);
void Stop(std::string_view tool_name);

}  // namespace vmp::internal::code_feed
