#pragma once

#include <cmath>
#include <cstdint>

#include "vm_profiler/alloc/hook_support.h"

namespace vmp::internal {

// The statistics of allocation sampling. Each byte is chosen with a probability of one in
// `interval`, and a block is sampled if any of its bytes is. An empty block counts as one byte.
class ByteTrials {
 public:
  // At an interval of 1 the logarithm would be minus infinity, which traps if the host has enabled
  // floating-point exceptions. A large negative number has the same effect on sampling.
  explicit ByteTrials(uint64_t interval)
      : log_miss_(interval == 1 ? -64 : std::log1p(-1 / static_cast<double>(interval))) {}

  // Returns how many blocks a sampled block of this size stands for.
  double InverseChance(size_t size) const {
    return -1 / std::expm1(static_cast<double>(std::max<size_t>(size, 1)) * log_miss_);
  }

  // Draws the number of bytes before the next chosen one, which has a geometric distribution.
  void Draw(hook_support::Countdown& countdown) const {
    const double uniform =
        static_cast<double>((NextRandom(countdown.random_state) >> 11) + 1) * 0x1p-53;
    countdown.bytes_to_skip = static_cast<uint64_t>(std::log(uniform) / log_miss_);
  }

  // This is SplitMix64. Its state is a single word, which matters because a library that is loaded
  // by dlopen gets very little initial-exec thread-local storage.
  static uint64_t NextRandom(uint64_t& state) {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

 private:
  double log_miss_;  // The logarithm of the probability that a byte is not chosen.
};

}  // namespace vmp::internal
