#include "vm_profiler/base/own_work.h"

#include "codemap/internal/activity.h"

namespace vmp::hook_support {

[[gnu::tls_model("initial-exec")]] constinit thread_local uint32_t own_work_depth = 0;

namespace {

// What the code map allocates is the profiler's own work too. This runs before any of the host's
// static constructors, which may already add code.
[[gnu::constructor(101)]] void ObserveCodeMap() {
  internal::activity_observer = [](int change) { own_work_depth += static_cast<uint32_t>(change); };
}

}  // namespace
}  // namespace vmp::hook_support
