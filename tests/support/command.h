#pragma once

#include <filesystem>
#include <string>

namespace vmp::test {

struct CommandResult {
  int status;  // The exit status, or 128 plus the signal that ended it.
  std::string out;
  std::string err;
};

// Runs a shell command, on a system that has a POSIX shell.
CommandResult RunCommand(const std::string& command);

// A new, empty directory under the test's own.
std::filesystem::path NewDirectory();

std::string ReadFile(const std::filesystem::path& path);

}  // namespace vmp::test
