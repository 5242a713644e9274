#pragma once

#include <memory>

#include "codemap/code_map.h"

namespace vmp {

// Keeps a code map's native layer in step with the program and its loaded libraries. The profiler
// does this by itself; use this class when calling Walk from a handler of your own.
class NativeModules {
 public:
  // Adds everything that is loaded now. One per code map, which must outlive it.
  explicit NativeModules(CodeMap& map);
  NativeModules(const NativeModules&) = delete;
  NativeModules& operator=(const NativeModules&) = delete;
  // Removes what it added.
  ~NativeModules();

  // Catches up with dlopen and dlclose, and is cheap if neither was called. From any thread, but
  // not from a signal handler.
  void Refresh();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace vmp
