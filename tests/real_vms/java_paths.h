// Compares a profile of Paths.java with the stacks that the program itself recorded.
#pragma once

#include <cstdint>
#include <map>
#include <ostream>
#include <string>

namespace vmp::test {

// Shell commands that build the program with the JDK in $jdk.
inline constexpr const char* kBuildJavaPaths = R"(
  "$jdk/bin/javac" -J-XX:TieredStopAtLevel=1 -d . "$tree/tests/real_vms/Paths.java"
  gcc -O2 -shared -fPIC -I"$jdk/include" -I"$jdk/include/linux" -o paths.so "$tree/tests/real_vms/paths_jni.c"
)";

struct PathTally {
  int64_t samples() const { return right + marked + wrong; }
  double ShareOf(int64_t count) const {
    return static_cast<double>(count) / static_cast<double>(samples());
  }

  int64_t right = 0;
  int64_t marked = 0;  // The stack is not right, but shows that it is incomplete or has no name.
  int64_t wrong = 0;
  std::map<std::string, int64_t> examples;  // Of the stacks that are not right.
};

// `profile` is in Firefox's format, and `log` is the program's output. While the program works at
// the bottom of a path, a sample must have that whole path. Between two paths, it must have the
// start of one of them. Each caller must have its line.
PathTally CompareWithPaths(const std::string& profile, const std::string& log);

std::ostream& operator<<(std::ostream& out, const PathTally& tally);
// Lists some of the stacks that are not right, the wrong ones first.
std::string Examples(const PathTally& tally);

}  // namespace vmp::test
