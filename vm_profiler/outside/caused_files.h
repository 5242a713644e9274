#pragma once

#include <set>
#include <string>
#include <vector>

#include "vm_profiler/link/runtimes.h"
#include "vm_profiler/os/jit_files.h"

namespace vmp::internal {

// The listings that runtimes write only because `vmp` switched them on. It removes them when it is
// destroyed. One thread at a time.
class CausedFiles {
 public:
  CausedFiles();
  CausedFiles(const CausedFiles&) = delete;
  CausedFiles& operator=(const CausedFiles&) = delete;
  ~CausedFiles();

  // A name that nobody can guess, for the listings that can be told where to go. The agent makes
  // the directory if one needs it.
  const std::string& directory() const { return directory_; }
  // For the listings that always go to /tmp. If the process runs on, it may not have written them
  // yet. If not, another may get its id, and write files of the same names.
  void AddListingsOf(const ListingScope& process, const Runtime& runtime, bool runs_on);
  // Returns a line for each runtime, which says how it was switched on.
  std::vector<std::string> Explain() const;

 private:
  std::string directory_;
  // Each with the time after which a file is not its own, by the clock that stamps files.
  std::vector<std::pair<ListingScope, nanoseconds>> processes_;
  std::set<const Runtime*> runtimes_;
};

}  // namespace vmp::internal
