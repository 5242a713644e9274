// Every test links this, so that any of them fails if the profiler takes its locks out of order.
#include <cstdio>
#include <cstdlib>

#include "codemap/address.h"
#include "vm_profiler/base/locks.h"

namespace vmp::internal {
namespace {

void Abort(LockRank held, LockRank wanted) {
  (void)std::fprintf(stderr, "lock order broken: rank %d is held, and rank %d wanted\n", Raw(held),
                     Raw(wanted));
  std::abort();
}

[[gnu::constructor]] void AbortOnWrongOrder() { SetLockOrderHandler(Abort); }

}  // namespace
}  // namespace vmp::internal
