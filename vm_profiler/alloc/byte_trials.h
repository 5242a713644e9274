#pragma once

#include <cmath>
#include <cstdint>

#include "vm_profiler/alloc/hook_support.h"

namespace vmp::internal {

// Each byte is chosen with a chance of one in `interval`, and a block is sampled if any of its
// bytes is. An empty block has the chance of one byte.
class ByteTrials {
 public:
  // At an interval of 1 the logarithm would be minus infinity, which a host may have set to trap.
  explicit ByteTrials(uint64_t interval)
      : log_miss_(interval == 1 ? -64 : std::log1p(-1 / static_cast<double>(interval))) {}

  // How many blocks a sampled one stands for.
  double InverseChance(size_t size) const {
    return -1 / std::expm1(static_cast<double>(std::max<size_t>(size, 1)) * log_miss_);
  }

  // The number of bytes before the next chosen one, which has a geometric distribution.
  void Draw(hook_support::Countdown& countdown) const {
    const double uniform =
        static_cast<double>((NextRandom(countdown.random_state) >> 11) + 1) * 0x1p-53;
    countdown.bytes_to_skip = static_cast<uint64_t>(std::log(uniform) / log_miss_);
  }

  // SplitMix64, whose state fits the few thread-local bytes that a library may have after dlopen.
  static uint64_t NextRandom(uint64_t& state) {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

 private:
  double log_miss_;  // Of the chance that a byte is not chosen.
};

}  // namespace vmp::internal
