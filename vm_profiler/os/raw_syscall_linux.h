// System calls for a signal handler that may run while the thread pointer is not the C library's,
// as it is in Go. These touch no thread-local, not even errno, and are no cancellation points.
#pragma once

#include <sys/syscall.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <type_traits>

namespace vmp::internal {

// Returns the result, or minus the error number. Each CPU's file defines it.
// It takes the arguments in registers, since a walk has no stack to spare for an array.
int64_t MakeRawSyscall(int64_t number, uintptr_t a = 0, uintptr_t b = 0, uintptr_t c = 0,
                       uintptr_t d = 0, uintptr_t e = 0, uintptr_t f = 0);

template <typename... Arguments>
int64_t RawSyscall(int64_t number, Arguments... arguments) {
  [[maybe_unused]] const auto to_word = []<typename Argument>(Argument argument) {
    if constexpr (std::is_pointer_v<Argument>) {
      return reinterpret_cast<uintptr_t>(argument);
    } else {
      return static_cast<uintptr_t>(argument);
    }
  };
  return MakeRawSyscall(number, to_word(arguments)...);
}

inline timespec ToTimespec(std::chrono::nanoseconds time) {
  return {time.count() / std::nano::den, time.count() % std::nano::den};
}

}  // namespace vmp::internal
