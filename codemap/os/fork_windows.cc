// Windows has no fork, so these are a plain mutex and a guard with nothing to guard against.
#include <utility>

#include "codemap/os/fork.h"

namespace vmp::internal {

ForkAwareMutex::ForkAwareMutex(Holders holders, RepairChild repair_child)
    : holders_(holders), repair_child_(std::move(repair_child)) {}

// NOLINTBEGIN(performance-trivially-destructible): on other systems, they have work to do.
ForkAwareMutex::~ForkAwareMutex() = default;
ScopedLoaderCall::ScopedLoaderCall() = default;
ScopedLoaderCall::~ScopedLoaderCall() {  // NOLINT(modernize-use-equals-default)
  // No fork can be waiting for the loader.
}
// NOLINTEND(performance-trivially-destructible)

void ForkAwareMutex::lock() { mutex_.lock(); }
void ForkAwareMutex::unlock() { mutex_.unlock(); }

bool IsForkUnderWay() { return false; }

}  // namespace vmp::internal
