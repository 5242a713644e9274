#pragma once

#include <dlfcn.h>

#include <atomic>

namespace vmp::cli {

// The definition that ours hides. Another library's constructor may call it before ours has run.
template <typename Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  Function* get() {
    if (function_ == nullptr) function_ = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
    return function_;
  }

 private:
  const char* name_;
  std::atomic<Function*> function_{nullptr};
};

}  // namespace vmp::cli
