#pragma once

#include <pthread.h>

namespace vmp::internal {

// Keeps pthread_cancel from ending the calling thread within a scope, as it could at any call that
// writes to a file.
class ScopedNoCancellation {
 public:
  ScopedNoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  ScopedNoCancellation(const ScopedNoCancellation&) = delete;
  ScopedNoCancellation& operator=(const ScopedNoCancellation&) = delete;
  ~ScopedNoCancellation() { pthread_setcancelstate(previous_, nullptr); }

 private:
  int previous_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace vmp::internal
