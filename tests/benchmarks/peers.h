#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <iostream>

namespace vmp::bench {

// Peers are loaded privately, since libunwind and each libgcc define the same names.
template <typename Function>
Function* Peer(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (function == nullptr) {
    std::cerr << dlerror() << '\n';
    std::exit(1);
  }
  return reinterpret_cast<Function*>(function);
}

}  // namespace vmp::bench
