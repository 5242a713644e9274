#pragma once

#include <map>

#include "codemap/code_map.h"
#include "codemap/eh_frame/extent.h"
#include "codemap/eh_frame/records.h"
#include "vm_profiler/base/locks.h"
#include "vm_profiler/target/target.h"

namespace vmp::internal {

inline constexpr const char* kRegisteredCodeName = "(generated code)";

// Adds to a code map the unwind data that a target's JITs give to __register_frame, after checking
// it against their code. Any thread may call it, but no signal handler.
class RegisteredFrames {
 public:
  RegisteredFrames(const Target& target, CodeMap& map) : target_(target), map_(map) {}

  // `first_record` is the address that the JIT passed. Deregister will be given `key`, or if that
  // is zero, `first_record`.
  Status Register(Address first_record, Address key = {});
  // The same from copies of the two parts of a RegisteredExtent.
  Status Register(PlacedBytes records, PlacedBytes earlier_cies, Address key = {});
  void Deregister(Address key);

 private:
  const Target& target_;
  CodeMap& map_;
  // `mutex_` guards these.
  RegistrationScanner scanner_;
  std::multimap<Address, RegionId> regions_by_key_;
  QuickMutex mutex_{LockRank::kRegisteredFrames, [this](bool was_held) {
                      if (was_held) Abandon(regions_by_key_);
                    }};
};

}  // namespace vmp::internal
