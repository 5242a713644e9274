#pragma once

#include <span>
#include <string>
#include <vector>

namespace vmp::cli {

std::vector<int> ListOpenDescriptors();

// The descriptors that `vmp` was started with. They are the program's: if `vmp` kept one, a pipe
// would stay open, or a lock held, after the program had closed its own.
class InheritedDescriptors {
 public:
  // Make it before opening anything. It fills any standard descriptor that is closed, which a file
  // of ours would otherwise take.
  InheritedDescriptors();

  // Call it once the program's process has its copies. It keeps standard error, and whatever one
  // of the paths leads to.
  void Close(std::span<const std::string> paths_in_use);

 private:
  std::vector<int> beyond_standard_ = ListOpenDescriptors();
  int nothing_ = -1;
};

}  // namespace vmp::cli
