#pragma once

#include <atomic>

#include "codemap/address.h"
#include "codemap/result.h"

namespace vmp::luajit_adapter {

// Shows a Lua state's frames in the samples of the thread that creates this. Any thread may destroy
// it, before the state is freed.
class ScopedShownState {
 public:
  explicit ScopedShownState(Address global_state);
  ScopedShownState(const ScopedShownState&) = delete;
  ScopedShownState& operator=(const ScopedShownState&) = delete;
  ~ScopedShownState() { entry_ = Address(); }

 private:
  std::atomic<Address>& entry_;
};

Status DescribeFrames(AddressRange interpreter);

}  // namespace vmp::luajit_adapter
