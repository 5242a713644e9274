#include "tests/real_vms/true_paths.h"

#include <set>
#include <sstream>
#include <vector>

#include "tests/support/command.h"

namespace vmp::test {
namespace {

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const PathScore& score) {
  return out << score.right << " right, " << score.marked << " marked and " << score.wrong
             << " wrong\n"
             << score.wrong_stacks;
}

PathScore ScorePaths(const std::filesystem::path& folded, const std::string& printed) {
  std::set<std::string> paths;
  std::set<std::string> names;
  for (const std::string& path : Split(printed, '\n')) {
    paths.insert(path);
    for (const std::string& name : Split(path, ';')) names.insert(name);
  }

  PathScore score;
  for (const std::string& line : Split(ReadFile(folded), '\n')) {
    const int64_t count = std::stol(line.substr(line.rfind(' ')));
    const std::vector<std::string> frames = Split(line.substr(0, line.rfind(' ')), ';');
    if (frames.size() == 1) continue;  // It is time with no stack.
    std::string path;
    bool is_marked = false;
    for (const std::string& frame : frames) {
      is_marked |= frame.starts_with('[') && frame != "[kernel]" && frame != "[vm_profiler]";
      const std::string name = frame.substr(0, frame.rfind(" [interpreted]"));
      if (name != frame && names.contains(name)) path += (path.empty() ? "" : ";") + name;
    }
    if (is_marked) {
      score.marked += count;
    } else if (paths.contains(path)) {
      score.right += count;
    } else if (!path.empty()) {
      score.wrong += count;
      if (score.wrong_stacks.size() < 1000) score.wrong_stacks += path + '\n';
    }
  }
  return score;
}

}  // namespace vmp::test
