#pragma once

#include <filesystem>
#include <ostream>
#include <string>

namespace vmp::test {

// How the samples of paths.py or paths.lua compare with the paths that the program printed.
struct PathScore {
  int64_t all() const { return right + marked + wrong; }
  double ShareOf(int64_t part) const {
    return static_cast<double>(part) / static_cast<double>(all());
  }

  int64_t right = 0;
  int64_t marked = 0;  // As incomplete.
  int64_t wrong = 0;
  std::string wrong_stacks;
};
std::ostream& operator<<(std::ostream& out, const PathScore& score);

// A complete stack counts only if it has some of the program's functions, since the program also
// has to start and to end.
PathScore ScorePaths(const std::filesystem::path& folded, const std::string& printed);

}  // namespace vmp::test
