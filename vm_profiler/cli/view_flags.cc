#include "vm_profiler/cli/view_flags.h"

#include <cmath>

namespace vmp::cli {
namespace {

using std::chrono::nanoseconds;

constexpr const char* kGroup = "Views";

void AddTime(CLI::App& command, const char* flag, const char* help, const View& view,
             const std::function<void(nanoseconds)>& set) {
  const auto parse = [flag, set, &view](double seconds) {
    if (!std::isgreaterequal(seconds, 0) || seconds > 1e9)
      throw CLI::ValidationError(flag, "needs a number of seconds, 0 or more");
    set(nanoseconds(std::llround(seconds * 1e9)));
    if (view.to && *view.to <= view.from)
      throw CLI::ValidationError("--to must be later than --from");
  };
  command.add_option_function<double>(flag, parse, help)->type_name("S")->group(kGroup);
}

}  // namespace

void AddLabelFlag(CLI::App& command, const char* flag, const char* help,
                  Profile::LabelSet& labels) {
  const auto parse = [flag, &labels](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const size_t equals = pair.find('=');
      if (equals == 0 || equals == std::string::npos || equals + 1 == pair.size())
        throw CLI::ValidationError(flag, "'" + pair + "' is not KEY=VALUE");
      if (!labels.emplace(pair.substr(0, equals), pair.substr(equals + 1)).second)
        throw CLI::ValidationError(flag, "'" + pair.substr(0, equals) + "' is given twice");
    }
  };
  command.add_option_function<std::vector<std::string>>(flag, parse, help)
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

void AddViewFlags(CLI::App& command, View& view) {
  command
      .add_flag("--script-only", view.script_only,
                "Show only script frames, and charge native code and stubs to their caller")
      ->group(kGroup);
  command
      .add_flag("--merge-tiers", view.merge_tiers,
                "Show a function's tiers as one frame, with their shares")
      ->group(kGroup);
  command.add_option("--focus", view.function, "Keep only this function, and what it calls")
      ->type_name("FUNCTION")
      ->group(kGroup);
  command.add_option("--thread", view.thread, "Keep only the threads with this name or id")
      ->type_name("NAME")
      ->group(kGroup);
  command.add_option("--process", view.process, "Keep only the processes with this name or id")
      ->type_name("NAME")
      ->group(kGroup);
  AddLabelFlag(command, "--where", "Keep only what has this label. May be repeated", view.labels);
  command.get_option("--where")->group(kGroup);
  AddTime(command, "--from", "Keep only what came after this many seconds", view,
          [&view](nanoseconds time) { view.from = time; });
  AddTime(command, "--to", "Keep only what came before this many seconds", view,
          [&view](nanoseconds time) { view.to = time; });
}

}  // namespace vmp::cli
