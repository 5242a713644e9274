// Lets the test VM and the tests build with any version of asmjit. A real VM is written for the one
// version that it pins, and needs nothing like this.
//
// They use the camelCase names of Debian's asmjit, and macros turn those into the names that
// version 1.18 brought. Include this after the other headers that use asmjit.
#pragma once

#include <asmjit/core.h>

// NOLINTBEGIN(readability-identifier-naming): these are asmjit's names.
#if ASMJIT_LIBRARY_VERSION >= 0x011200  // 1.18
#define addDirtyRegs add_dirty_regs
#define addFunc add_func
#define addLabel add_label
#define codeSize code_size
#define embedLabel embed_label
#define emitEpilog emit_epilog
#define emitProlog emit_prolog
#define endFunc end_func
#define hasRelocEntries has_reloc_entries
#define hasUnresolvedLinks has_unresolved_fixups
#define newFunc new_func
#define newInt64 new_gp64
#define newIntPtr new_gp_ptr
#define newJumpAnnotation new_jump_annotation
#define newLabel new_label
#define newStack new_stack
#define setArg set_arg
#define setFuncCalls set_func_calls
#define setLocalStackAlignment set_local_stack_alignment
#define setLocalStackSize set_local_stack_size
#define setPreservedFP set_preserved_fp
#define setRet set_ret
#define textSection text_section
#elif ASMJIT_LIBRARY_VERSION >= 0x011100  // 1.17
#define hasUnresolvedLinks hasUnresolvedFixups
#endif
// NOLINTEND(readability-identifier-naming)

namespace jit_test_vm {

template <typename Result, typename... Arguments>
asmjit::FuncSignature Signature() {
#if ASMJIT_LIBRARY_VERSION >= 0x010d00  // 1.13
  return asmjit::FuncSignature::build<Result, Arguments...>();
#else
  return asmjit::FuncSignatureT<Result, Arguments...>();
#endif
}

// Adds a call to the function that `compiler` is building.
template <typename Compiler, typename Target>
asmjit::InvokeNode* Invoke(Compiler& compiler, const Target& target,
                           const asmjit::FuncSignature& signature) {
  asmjit::InvokeNode* call = nullptr;
#if ASMJIT_LIBRARY_VERSION >= 0x011200  // 1.18
  compiler.invoke(asmjit::Out(call), target, signature);
#else
  compiler.invoke(&call, target, signature);
#endif
  return call;
}

}  // namespace jit_test_vm
