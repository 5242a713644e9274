#pragma once

#include <memory>
#include <string>

#include "codemap/result.h"

namespace vmp::cli {

// Runs the command of --on-save for each file that is saved, one after another. It says on standard
// error when the command fails, and never touches the file.
class SaveHook {
 public:
  // Call this before `vmp` starts any thread or program.
  static Result<std::shared_ptr<SaveHook>> Start(const std::string& command);

  // It waits for the commands that are left.
  virtual ~SaveHook() = default;

  // Does not wait for the command. One thread at a time.
  virtual void Add(const std::string& path) = 0;
};

}  // namespace vmp::cli
