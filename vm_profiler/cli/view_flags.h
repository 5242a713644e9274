// The flags that `vmp record`, `vmp report` and `vmp diff` share.
#pragma once

#include <CLI/CLI.hpp>

#include "vm_profiler/view.h"

namespace vmp::cli {

// Parsing writes to the last argument of each, so that must outlive it.
void AddViewFlags(CLI::App& command, View& view);
void AddLabelFlag(CLI::App& command, const char* flag, const char* help, Profile::LabelSet& labels);

}  // namespace vmp::cli
