// Keeps the process's code map in step with an LLJIT or an LLLazyJIT:
//
//   vmp::ProfileLlvmJit(*jit).OrAbort();  // Before any module is added.
//
// The adapter is header-only, so that it is compiled against your own version of LLVM.
#pragma once

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/RTDyldObjectLinkingLayer.h>

#include <memory>

#include "vm_profiler/adapters/llvm/jitlink_plugin.h"
#include "vm_profiler/adapters/llvm/lazy_stubs.h"
#include "vm_profiler/adapters/llvm/runtime_dyld_listener.h"
#include "vm_profiler/profiler.h"

namespace vmp {

// Registers the functions that the JIT links from now on, and removes them with their modules.
// Fails if the JIT links with neither JITLink nor RuntimeDyld.
inline Status ProfileLlvmJit(llvm::orc::LLJIT& jit) {
  llvm::orc::ObjectLayer& layer = jit.getObjLinkingLayer();
  if (auto* jitlink = llvm::dyn_cast<llvm::orc::ObjectLinkingLayer>(&layer)) {
    jitlink->addPlugin(std::make_unique<internal::orc::JitLinkPlugin>());
    return {};
  }
  if (auto* runtime_dyld = llvm::dyn_cast<llvm::orc::RTDyldObjectLinkingLayer>(&layer)) {
    // Never deleted, because the listener must outlive every JIT.
    static auto* const listener = new internal::orc::RuntimeDyldListener;
    runtime_dyld->registerJITEventListener(*listener);
    return {};
  }
  return InvalidArgument("the JIT links with neither JITLink nor RuntimeDyld");
}

// Also registers the stubs through which the JIT compiles a function at its first call.
inline Status ProfileLlvmJit(llvm::orc::LLLazyJIT& jit) {
  Status status = ProfileLlvmJit(static_cast<llvm::orc::LLJIT&>(jit));
  if (status.ok()) internal::orc::RegisterLazyStubsOf(jit.getCompileOnDemandLayer());
  return status;
}

}  // namespace vmp
