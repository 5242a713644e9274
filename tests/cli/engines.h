#pragma once

#include <gmock/gmock.h>

#include "tests/support/installed_tree.h"

namespace vmp::test {

// One way in which `vmp` may find itself sampling. `command` takes the place of "vmp record".
struct Way {
  const char* name;
  std::string command;
};

inline const Way kAuto{"Auto", "vmp record"};
inline const Way kAutoUnprivileged{"AutoUnprivileged", "restricted unprivileged -- vmp record"};
inline const Way kOutside{"Outside", "restricted unprivileged -- vmp record --engine outside"};
inline const Way kInside{"Inside", "restricted unprivileged -- vmp record --engine inside"};
inline const Way kAutoWithoutPerf{"AutoWithoutPerf",
                                  "restricted unprivileged no_perf -- vmp record"};
inline const Way kOutsideWithoutPerf{
    "OutsideWithoutPerf", "restricted unprivileged no_perf -- vmp record --engine outside"};

inline void PrintTo(const Way& way, std::ostream* out) { *out << way.name; }

class EachWay : public InstalledTree, public testing::WithParamInterface<Way> {
 protected:
  // Records into p.folded, and expects the program to succeed.
  CommandResult Record(const std::string& arguments) const {
    const CommandResult result =
        Run("timeout 100 " + GetParam().command + " -o p.folded " + arguments);
    EXPECT_EQ(result.status, 0) << arguments << '\n' << result.err;
    return result;
  }
};

}  // namespace vmp::test
