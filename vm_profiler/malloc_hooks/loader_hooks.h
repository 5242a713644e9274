// A library that is loaded with RTLD_DEEPBIND, or into a new link namespace, binds to the C
// library's malloc rather than to the hooks. So dlopen and dlmopen are wrapped, to say so.
//
// The loader takes the search path and the namespace from the return address. Each wrapper must
// therefore jump to the real function, which only assembly can promise. It first calls one of
// these with its own arguments, and jumps to what that returns.
#pragma once

#include <dlfcn.h>

#pragma GCC visibility push(hidden)
extern "C" {
void* vmp_before_dlopen(const char* path, int flags);
void* vmp_before_dlmopen(Lmid_t link_namespace, const char* path, int flags);
}
#pragma GCC visibility pop
