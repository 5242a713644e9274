#pragma once

#include <dlfcn.h>

#include <atomic>

#include "vm_profiler/base/own_work.h"

namespace vmp::cli {

// Finds the definition of a function that the agent's own definition hides. The lookup happens on
// first use, because another library's constructor may call the function before ours has run.
template <typename Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  Function* get() {
    if (function_ == nullptr) {
      const hook_support::ScopedOwnWork own_work;  // dlsym may allocate.
      function_ = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
    }
    return function_;
  }

 private:
  const char* name_;
  std::atomic<Function*> function_{nullptr};
};

}  // namespace vmp::cli
