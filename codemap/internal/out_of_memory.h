// Running out of memory must not end the host, which may be built without exceptions.
#pragma once

#include <new>

#include "codemap/result.h"

namespace vmp::internal {

// Runs `body`, which returns a Status or a Result, and turns std::bad_alloc into an error. The
// message fits in std::string's inline buffer, so reporting the error allocates nothing.
auto FailIfOutOfMemory(const auto& body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return Error{ErrorCode::kSystem, "out of memory"};
  }
}

// Runs `body` and swallows std::bad_alloc. Returns whether `body` ran to its end.
bool SkipIfOutOfMemory(const auto& body) {
  try {
    body();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace vmp::internal
