#pragma once

#include <gmock/gmock.h>

#include <fstream>
#include <iostream>
#include <string>

#include "tests/support/installed_tree.h"

namespace vmp::test {

// $node is the program under test, and $scripts the directory tests/real_vms.
class Node : public InstalledTree, public testing::WithParamInterface<const char*> {
 protected:
  CommandResult WithNode(const std::string& commands) const {
    return Run(std::string("node=$(PATH=${PATH#*:/usr/bin:/bin:} command -v ") + GetParam() +
               ") scripts=$tree/tests/real_vms\n" + commands);
  }

  // The stretch leaves out start-up, when the addon is not there yet.
  double ExactShare(const std::string& script) const {
    const CommandResult result = WithNode(
        "between_cpu_times.sh 3000 8000 verify --gap 5 --steps 1000 -- $node " + script + " 9");
    EXPECT_EQ(result.status, 0) << result.err;
    std::cout << result.err;
    return ShareAfter("exact at", result.err, 20'000);
  }

  // Returns what check_paths.js says of a profile of known_paths.js.
  std::string CheckKnownPaths(const std::string& flags, int seconds) const {
    const CommandResult result = WithNode(
        "vmp record --hz 2000 -o p.json -- $node " + flags + " $scripts/known_paths.js " +
        std::to_string(seconds) + " paths.json && $node $scripts/check_paths.js p.json paths.json");
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_THAT(result.err, testing::Not(testing::HasSubstr("cannot read the code objects")));
    std::cout << result.out;
    return result.out;
  }

  // Records a script that may use V8's % functions, and spin(), which takes 0.3 s of CPU time. The
  // profile is all.folded. p.folded is the same with no tiers or built-ins.
  CommandResult RecordWithNatives(const std::string& script) const {
    std::ofstream(directory / "app.js") << R"(
function spin() { for (const end = process.cpuUsage().user + 3e5; process.cpuUsage().user < end;); }
)" << script;
    return WithNode(R"(vmp record -o all.folded -- $node --allow-natives-syntax app.js
      sed -E 's/ \[[a-z]*\]//g; s/;Builtin:[^; ]*//g' all.folded >p.folded)");
  }

  bool HasStack(const std::string& pattern) const {
    return Run("grep -qE '" + pattern + "' p.folded").status == 0;
  }
};

}  // namespace vmp::test
