#include "tests/support/installed_tree.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <sstream>

#include "tests/support/stall_watch.h"

namespace vmp::test {

namespace fs = std::filesystem;

const std::string& InstalledTree::Prefix() {
  static const std::string prefix = [] {
    const std::string path = NewDirectory() / "my tools";
    RunCommand("mkdir '" + path + "'; tar -xf packaging/vm_profiler.tar --strip-components=1 -C '" +
               path + "'");
    return path;
  }();
  return prefix;
}

CommandResult InstalledTree::Run(const std::string& commands) const {
  StallWatch watch;
  const CommandResult result = RunCommand(
      "PATH=\"" + Prefix() +
      "/bin:$PWD/${TEST_BINARY%/*}:$PWD/tests/support:/usr/bin:/bin:$PATH\" examples=\"" +
      Prefix() + "/share/vm_profiler/examples\" tree=$PWD; ulimit -c 0; cd " + directory.string() +
      '\n' + commands);
  stalled += std::chrono::duration_cast<std::chrono::milliseconds>(watch.Stop());
  return result;
}

testing::Matcher<int64_t> InstalledTree::IsAbout(int64_t expected) const {
  return testing::AllOf(IsOver(expected * 8 / 10),
                        testing::Lt(expected * 12 / 10 + std::min(stalled.count(), expected / 2)));
}

testing::Matcher<int64_t> InstalledTree::IsOver(int64_t least) const {
  return testing::Gt(std::max(least - stalled.count(), least / 2));
}

int64_t InstalledTree::Count(const std::string& part, const std::string& file) const {
  int64_t count = 0;
  std::istringstream folded(ReadFile(directory / file));
  for (std::string line; std::getline(folded, line);) {
    if (line.find(part) != std::string::npos) count += std::stol(line.substr(line.rfind(' ')));
  }
  return count;
}

double InstalledTree::ShareAfter(const std::string& words, const std::string& text, int64_t least) {
  int64_t part = 0;
  int64_t whole = 0;
  std::string of;
  if (const size_t at = text.rfind(words); at != std::string::npos)
    std::istringstream(text.substr(at + words.size())) >> part >> of >> whole;
  EXPECT_GE(whole, least) << text;
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

std::vector<std::string> InstalledTree::Files() const {
  std::vector<std::string> names;
  for (const auto& file : fs::directory_iterator(directory))
    names.push_back(file.path().filename());
  std::ranges::sort(names);
  return names;
}

}  // namespace vmp::test
