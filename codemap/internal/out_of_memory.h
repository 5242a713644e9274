// Running out of memory must not end the host, which may be built without exceptions.
#pragma once

#include <new>

#include "codemap/result.h"

namespace vmp::internal {

// `body` returns a Status or a Result. The message is short enough to need no memory itself.
auto FailIfOutOfMemory(const auto& body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return Error{ErrorCode::kSystem, "out of memory"};
  }
}

// Returns whether `body` ran to its end.
bool SkipIfOutOfMemory(const auto& body) {
  try {
    body();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace vmp::internal
