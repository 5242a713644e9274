// The command line of `vmp` and of jit_test_vm is UTF-8 on every system.
#pragma once

#include <filesystem>
#include <string>

namespace vmp::cli {

// Call this first in main. Windows gives main its arguments in a code page that may lose
// characters.
void UseUtf8Arguments(int& argc, char**& argv);

// What to open for a path that was given as an argument.
std::filesystem::path PathOfArgument(const std::string& path);

}  // namespace vmp::cli
