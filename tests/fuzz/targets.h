// What the fuzzers try. Each target takes any bytes, and aborts if a promise is broken.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace vmp::fuzz {

using Bytes = std::span<const uint8_t>;

struct Target {
  std::string name;
  // Returns whether the input made enough sense to reach the code's inner parts.
  bool (*run)(Bytes input);
  std::string seed;
};

const std::vector<Target>& Targets();

}  // namespace vmp::fuzz
