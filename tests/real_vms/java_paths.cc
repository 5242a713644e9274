#include "tests/real_vms/java_paths.h"

#include <algorithm>
#include <array>
#include <boost/property_tree/json_parser.hpp>
#include <ranges>
#include <span>
#include <sstream>
#include <vector>

namespace vmp::test {
namespace {

using Frames = std::vector<std::string>;  // Root first, each as "NAME:LINE".
using Json = boost::property_tree::ptree;

struct Path {
  double from = 0;
  double to = 0;
  Frames frames;
};

std::vector<Path> ParseLog(const std::string& log) {
  std::vector<Path> paths;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    Path path;
    if (!(words >> path.from >> path.to)) continue;
    for (std::string frame; words >> frame;) path.frames.push_back(frame);
    paths.push_back(std::move(path));
  }
  return paths;
}

struct SampledStack {
  Frames all;
  Frames compared;
  bool is_marked = false;
};

// A null reads as `absent`.
template <typename T>
std::vector<T> Column(const Json& json, const char* path, const T& absent = {}) {
  std::vector<T> values;
  for (const auto& [key, value] : json.get_child(path)) values.push_back(value.get_value(absent));
  return values;
}

class StackTables {
 public:
  static constexpr size_t kNone = SIZE_MAX;

  explicit StackTables(const Json& tables)
      : callers_(Column(tables, "stackTable.prefix", kNone)),
        frames_(Column<size_t>(tables, "stackTable.frame")),
        functions_(Column<size_t>(tables, "frameTable.func")),
        lines_(Column<size_t>(tables, "frameTable.line")),
        names_(Column<size_t>(tables, "funcTable.name")),
        strings_(Column<std::string>(tables, "stringArray")) {}

  SampledStack Read(size_t leaf) const {
    SampledStack read;
    for (size_t stack = leaf; stack != kNone; stack = callers_[stack]) {
      const std::string& name = strings_[names_[functions_[frames_[stack]]]];
      read.all.push_back(name + ':' + std::to_string(lines_[frames_[stack]]));
      read.is_marked |= (name.starts_with('[') && name != "[kernel]" && name != "[vdso]" &&
                         name != "[vm_profiler]") ||
                        name.starts_with("(generated code");
      if (name.starts_with("Paths") && !name.starts_with("Paths$Log"))
        read.compared.push_back(read.all.back());
    }
    std::ranges::reverse(read.all);
    std::ranges::reverse(read.compared);
    return read;
  }

 private:
  std::vector<size_t> callers_, frames_, functions_, lines_, names_;
  std::vector<std::string> strings_;
};

std::string Joined(const Frames& frames) {
  std::string text;
  for (const std::string& frame : frames) text += ' ' + frame;
  return text;
}

std::string_view NameOf(std::string_view frame) { return frame.substr(0, frame.rfind(':')); }

// The leaf may be at any of its lines.
bool IsStartOf(const Frames& sampled, const Path& path) {
  constexpr std::array kBelowWork = {"Paths$Walker.first", "Paths$Walker.second",
                                     "Paths$Walker.third"};
  const size_t depth = path.frames.size();
  if (sampled.size() > depth + kBelowWork.size()) return false;
  for (size_t i = 0; i < sampled.size(); ++i) {
    const std::string_view expected =
        i < depth ? std::string_view(path.frames[i]) : kBelowWork[i - depth];
    const bool has_known_line = i + 1 < std::min(sampled.size(), depth);
    if (has_known_line ? sampled[i] != expected : NameOf(sampled[i]) != NameOf(expected))
      return false;
  }
  return true;
}

// `next` is the first path that ends after the sample.
bool IsRight(const Frames& sampled, double time, std::vector<Path>::const_iterator next) {
  constexpr double kClockError = 20;
  if (time > next->from + kClockError && time < next->to - kClockError)
    return sampled.size() >= next->frames.size() && IsStartOf(sampled, *next);
  // Between paths, the program also constructs each new copy of its class.
  const auto constructs = [](const std::string& frame) {
    return frame.find("init>") != std::string::npos;
  };
  return IsStartOf(sampled, next[-1]) || IsStartOf(sampled, *next) || IsStartOf(sampled, next[1]) ||
         std::ranges::all_of(sampled, constructs);
}

void Count(const SampledStack& stack, double time, std::vector<Path>::const_iterator next,
           PathTally& tally) {
  // This stands for time in which no sample was taken.
  if (stack.all == Frames{"[unsampled]:0"}) return;
  if (!stack.is_marked && IsRight(stack.compared, time, next)) {
    ++tally.right;
    return;
  }
  ++(stack.is_marked ? tally.marked : tally.wrong);
  std::string example = stack.is_marked ? "marked:" : "wrong:";
  for (const std::string& frame : std::span(stack.all).last(std::min<size_t>(stack.all.size(), 8)))
    example += ' ' + frame.substr(0, 60);
  if (!stack.is_marked)
    example += "\n  sampled:" + Joined(stack.compared) + "\n  path:   " + Joined(next->frames);
  ++tally.examples[example];
}

}  // namespace

PathTally CompareWithPaths(const std::string& profile, const std::string& log) {
  PathTally tally;
  const std::vector<Path> paths = ParseLog(log);
  if (paths.empty()) return tally;
  Json json;
  std::istringstream text(profile);
  read_json(text, json);
  const StackTables tables(json.get_child("shared"));
  const auto start = json.get<double>("meta.startTime");
  for (const auto& [key, thread] : json.get_child("threads")) {
    // A virtual thread runs on a thread of a ForkJoinPool.
    const auto name = thread.get<std::string>("name");
    if (name != "paths" && !name.starts_with("ForkJoinPool")) continue;
    const std::vector times = Column<double>(thread, "samples.time");
    const std::vector stacks = Column(thread, "samples.stack", StackTables::kNone);
    for (size_t i = 0; i < times.size(); ++i) {
      const double time = 1000 * (start + times[i]);
      const auto next = std::ranges::lower_bound(paths, time, {}, &Path::to);
      if (next != paths.begin() && next < paths.end() - 1)
        Count(tables.Read(stacks[i]), time, next, tally);
    }
  }
  return tally;
}

std::ostream& operator<<(std::ostream& out, const PathTally& tally) {
  return out << tally.samples() << " samples: " << 100 * tally.ShareOf(tally.right) << "% right, "
             << 100 * tally.ShareOf(tally.marked) << "% marked, "
             << 100 * tally.ShareOf(tally.wrong) << "% wrong";
}

std::string Examples(const PathTally& tally) {
  std::string text;
  for (const auto& [example, count] : tally.examples | std::views::reverse | std::views::take(20))
    text += std::to_string(count) + ' ' + example + '\n';
  return text;
}

}  // namespace vmp::test
