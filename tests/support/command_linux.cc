#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstdlib>

#include "tests/support/command.h"

namespace vmp::test {

CommandResult RunCommand(const std::string& command) {
  const std::filesystem::path directory = NewDirectory();
  const std::string out = directory / "out";
  const std::string err = directory / "err";
  const int status =
      std::system(("exec </dev/null >" + out + " 2>" + err + '\n' + command).c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), ReadFile(out),
          ReadFile(err)};
}

std::filesystem::path NewDirectory() {
  std::string path = testing::TempDir() + "/XXXXXX";
  EXPECT_NE(mkdtemp(path.data()), nullptr);
  return std::filesystem::path(path).lexically_normal();
}

}  // namespace vmp::test
