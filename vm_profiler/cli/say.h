#pragma once

#include <iostream>
#include <string>

namespace vmp::cli {

// Prints a line to standard error. Any thread may call it.
inline void Say(const std::string& message) { std::cerr << "vmp: " + message + '\n'; }

}  // namespace vmp::cli
