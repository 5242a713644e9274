#include "tests/support/command.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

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

std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

}  // namespace vmp::test
