#pragma once

#include <string_view>

#include "codemap/region.h"
#include "codemap/result.h"

namespace vmp::internal {

// One way of telling another program or library about generated code. The code feed calls it from
// any thread, but never from two at once. It must not call the code feed.
class Tool {
 public:
  enum class AfterFork : uint8_t {
    kGoesOn,  // What it has published lies in memory, so the child has that too.
    kStops,   // It writes a file that is named after the process.
  };

  Tool(std::string_view name, AfterFork after_fork) : name(name), after_fork(after_fork) {}
  Tool(const Tool&) = delete;
  Tool& operator=(const Tool&) = delete;
  // Withdraws all that it can.
  virtual ~Tool() = default;

  // Is called once, before anything is published, and only if no tool of this name is running.
  virtual Status Begin() { return {}; }
  // The code overlaps none that is published now.
  virtual Status Publish(const Region& code) = 0;
  // Is called for all code that was passed to Publish, even if that failed.
  virtual void Withdraw(Address /*start*/) {}

  const std::string_view name;  // For messages, such as "the jitdump".
  const AfterFork after_fork;
};

}  // namespace vmp::internal
