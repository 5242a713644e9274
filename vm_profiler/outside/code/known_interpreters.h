#pragma once

#include "vm_profiler/outside/code/remote_chains.h"
#include "vm_profiler/target/target.h"

namespace vmp::internal {

// Finds, in another process, the interpreters whose frames an adapter can describe with no help
// from them. One thread at a time.
class KnownInterpreters {
 public:
  explicit KnownInterpreters(Target& target) : target_(target) {}

  // Looks in new images, and adds what it finds to `chains`. Passes `complain` a sentence for an
  // interpreter that does not fit its adapter.
  void Refresh(RemoteChains& chains, const std::function<void(std::string)>& complain);

 private:
  Target& target_;
  std::optional<LoaderCounts> seen_;
  bool is_settled_ = false;
};

}  // namespace vmp::internal
