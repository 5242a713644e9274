// Gives the JVM our adapter, by adding an option as the JDK's launcher starts it. The launcher is
// `java`, `javac` or another of the JDK's programs.
#pragma once

#include <span>

namespace vmp::cli {

// Call this before main, in a process that is being recorded or verified.
void EnableHotSpotAdapter();

// Whether a launcher with these arguments would get the adapter.
bool CanLoadHotSpotAdapter(std::span<const char* const> arguments);

}  // namespace vmp::cli
