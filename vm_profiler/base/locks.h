// The profiler's mutexes. None may be used in a signal handler.
#pragma once

#include <cstdint>

#include "codemap/os/fork.h"

namespace vmp::internal {

// The lock order: a thread that holds one mutex may take only those of later ranks. A code map's
// own mutex comes after them all.
enum class LockRank : uint8_t {
  // The dynamic loader's own lock. The host may call us while it holds that, so it comes first.
  kLoader,
  // For a SlowWorkMutex:
  kBacktraceSymbols,
  kProfilerControl,
  kCollectorPass,
  kListings,
  kModuleRefresh,
  // For a QuickMutex:
  kProfiler,
  kLevelsAndSources,
  kBursts,
  kLocalSource,
  kCollector,
  kInterrupter,
  kCodeFeed,
  kRegisteredFrames,
  kModules,
  kLoadedImages,
};

// Is called when a thread breaks the lock order, before it waits for the mutex. Tests set one that
// aborts.
using LockOrderHandler = void (*)(LockRank held, LockRank wanted);
LockOrderHandler SetLockOrderHandler(LockOrderHandler handler);  // Returns the previous one.
// For a lock that is not one of ours. Call it before taking that.
void CheckLockOrder(LockRank wanted);

// What both kinds of mutex share. The holder counts as doing the profiler's own work, so no
// allocation is ever sampled under one.
class RankedMutex {
 public:
  void lock();
  void unlock();

 protected:
  RankedMutex(LockRank rank, ForkAwareMutex::Holders holders, ForkAwareMutex::RepairChild repair)
      : rank_(rank), mutex_(holders, std::move(repair)) {}

 private:
  const LockRank rank_;
  ForkAwareMutex mutex_;
};

// The program's threads and `fork` wait for one of these, so its holder must never read or parse a
// file.
class QuickMutex : public RankedMutex {
 public:
  explicit QuickMutex(LockRank rank, ForkAwareMutex::RepairChild repair_child = {})
      : RankedMutex(rank, ForkAwareMutex::Holders::kQuick, std::move(repair_child)) {}
};

// For work that may take long, such as parsing a file.
class SlowWorkMutex : public RankedMutex {
 public:
  explicit SlowWorkMutex(LockRank rank, ForkAwareMutex::RepairChild repair_child = {})
      : RankedMutex(rank, ForkAwareMutex::Holders::kSlow, std::move(repair_child)) {}
};

}  // namespace vmp::internal
