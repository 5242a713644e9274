#include "vm_profiler/base/locks.h"

#include <atomic>
#include <bit>

#include "codemap/address.h"
#include "vm_profiler/base/own_work.h"

namespace vmp::internal {
namespace {

constinit std::atomic<LockOrderHandler> lock_order_handler{nullptr};
// Has a bit for each rank that the thread holds.
[[gnu::tls_model("initial-exec")]] constinit thread_local uint32_t held_ranks = 0;

}  // namespace

LockOrderHandler SetLockOrderHandler(LockOrderHandler handler) {
  return lock_order_handler.exchange(handler);
}

void CheckLockOrder(LockRank wanted) {
  if (held_ranks >> Raw(wanted) == 0) return;
  if (const LockOrderHandler handler = lock_order_handler)
    handler(static_cast<LockRank>(std::bit_width(held_ranks) - 1), wanted);
}

void RankedMutex::lock() {
  CheckLockOrder(rank_);
  ++hook_support::own_work_depth;
  mutex_.lock();
  held_ranks |= 1U << Raw(rank_);
}

void RankedMutex::unlock() {
  held_ranks &= ~(1U << Raw(rank_));
  mutex_.unlock();
  --hook_support::own_work_depth;
}

}  // namespace vmp::internal
