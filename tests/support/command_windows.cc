#include <gtest/gtest.h>

#include <random>

#include "tests/support/command.h"

namespace vmp::test {

std::filesystem::path NewDirectory() {
  std::filesystem::path path = std::filesystem::absolute(
      std::filesystem::path(std::getenv("TEST_TMPDIR")) / std::to_string(std::random_device()()));
  EXPECT_TRUE(std::filesystem::create_directory(path));
  return path;
}

}  // namespace vmp::test
