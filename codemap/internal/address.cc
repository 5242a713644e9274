#include "codemap/address.h"

#include <array>
#include <charconv>

namespace vmp {

std::string ToHex(uint64_t value) {
  std::array<char, 16> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value, 16).ptr;
  return "0x" + std::string(digits.data(), end);
}

}  // namespace vmp
