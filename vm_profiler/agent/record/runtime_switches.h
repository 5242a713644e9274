#pragma once

#include <optional>
#include <span>

#include "vm_profiler/link/runtimes.h"

namespace vmp::cli::agent {

// If this process is a runtime that can list its code, and the user has not set its switch, sets
// that. Returns the runtime if its listing is on because of us, and otherwise null.
//
// Call it before main. To add arguments it has to run the program anew, and then does not return.
// `directory` is for the listings that can be told where to go, and is made if it is needed.
const internal::Runtime* SetRuntimeSwitch(std::span<const char* const> arguments,
                                          const char* directory);

}  // namespace vmp::cli::agent
