#pragma once

#include <gmock/gmock.h>

#include "tests/support/installed_tree.h"

namespace vmp::test {

// Builds the programs in programs/ against the installed library, as a VM's author would.
class SmallJit : public InstalledTree {
 protected:
  // `build COMPILER SOURCE FLAG...` makes ./app. `build_static` takes the archive in place of the
  // shared library.
  CommandResult Try(const std::string& commands) const {
    return Run("prefix='" + Prefix() + R"('
      export HOME=$PWD DEBUGINFOD_URLS=
      programs=$tree/tests/publish/programs
      compile() {
        compiler=$1 source=$2; shift 2
        $compiler -O2 -g -fomit-frame-pointer -pthread -I"$prefix/include" -I$tree -o app \
          $programs/$source "$@"
      }
      build() { compile "$@" -L"$prefix/lib" -lvm_profiler -Wl,-rpath,"$prefix/lib"; }
      build_static() {
        compile "$@" "$prefix/lib/libvm_profiler.a" -ldw -lelf -lz -lZydis -lstdc++ -lm -Wl,-z,now
      }
      set -e
      )" + commands);
  }

  // Returns the standard output of commands that must succeed.
  std::string Output(const std::string& commands) const {
    const CommandResult result = Try(commands);
    EXPECT_EQ(result.status, 0) << commands << '\n' << result.out << result.err;
    return result.out;
  }
};

}  // namespace vmp::test
