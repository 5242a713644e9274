#include "vm_profiler/malloc_hooks/loader_hooks.h"

#include <atomic>

#include "vm_profiler/alloc/hook_support.h"

namespace {

void* FindOnce(std::atomic<void*>& function, const char* name) {
  const vmp::hook_support::ScopedOwnWork own_work;
  if (function == nullptr) function = dlsym(RTLD_NEXT, name);
  return function;
}

}  // namespace

void* vmp_before_dlopen(const char* path, int flags) {
  static constinit std::atomic<void*> next{nullptr};
  if (path != nullptr && (flags & RTLD_DEEPBIND) != 0)
    vmp::hook_support::NoteLibraryWithOwnMalloc(path);
  return FindOnce(next, "dlopen");
}

void* vmp_before_dlmopen(Lmid_t link_namespace, const char* path, int flags) {
  static constinit std::atomic<void*> next{nullptr};
  if (path != nullptr && (link_namespace != LM_ID_BASE || (flags & RTLD_DEEPBIND) != 0))
    vmp::hook_support::NoteLibraryWithOwnMalloc(path);
  return FindOnce(next, "dlmopen");
}
