#pragma once

#include <span>
#include <string>

#include "codemap/result.h"

namespace vmp::cli {

// Where the adapters are installed. It ends in a slash.
std::string AdapterDirectory();

// If this process is Node or luajit, sets the environment so that it loads our adapter. Call it
// before main. A failure says why only native frames will show.
Status ArrangeVmAdapter(std::span<const char* const> arguments);

}  // namespace vmp::cli
