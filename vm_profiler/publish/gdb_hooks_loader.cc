// If the shared library had the debugger's symbols itself, then merely linking it would take them
// over from any library that is loaded after it, such as LLVM, and hide that one's code. So they
// are in a small library of their own, which is loaded only when it is needed.
#include <dlfcn.h>

#include <array>
#include <climits>

#include "codemap/os/fork.h"
#include "vm_profiler/publish/gdb_interface.h"

namespace vmp::internal {

Result<GdbInterface> OwnGdbInterface() {
  const ScopedLoaderCall loader_call;
  Dl_info unused{};
  void* this_library = nullptr;
  std::array<char, PATH_MAX> directory{};
  if (dladdr1(reinterpret_cast<void*>(OwnGdbInterface), &unused, &this_library, RTLD_DL_LINKMAP) ==
          0 ||
      dlinfo(this_library, RTLD_DI_ORIGIN, directory.data()) != 0)
    return Error{ErrorCode::kSystem, "cannot find the directory of libvm_profiler.so"};

  const std::string path = std::string(directory.data()) + "/vm_profiler/gdb_hooks.so";
  void* const hooks = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (hooks == nullptr)
    return Error{ErrorCode::kSystem, std::string("cannot load the debugger's hooks: ") + dlerror()};
  const GdbInterface found{static_cast<GdbDescriptor*>(dlsym(hooks, kGdbDescriptorSymbol)),
                           reinterpret_cast<void (*)()>(dlsym(hooks, kGdbNotifySymbol))};
  if (found.descriptor == nullptr || found.notify == nullptr)
    return Error{ErrorCode::kSystem, path + " lacks the debugger's hooks"};
  return found;
}

}  // namespace vmp::internal
