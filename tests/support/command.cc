#include "tests/support/command.h"

#include <fstream>
#include <sstream>

namespace vmp::test {

std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

}  // namespace vmp::test
