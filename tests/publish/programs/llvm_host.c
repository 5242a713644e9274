/* A host that has the debugger's interface already, through LLVM's own JIT. */
#include <llvm-c/Core.h>
#include <llvm-c/ExecutionEngine.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <stdlib.h>
#include <string.h>

void Reached(long stage);

/* Each call adds a function to the debugger's list, and removes the one from the call before. */
/* NOLINTNEXTLINE(misc-use-internal-linkage): debuggee.c calls it. */
void RunHostsOwnJit(void) {
  static const char kSource[] =
      "define void @made_by_llvm(void (i64)* %callback) {\n"
      "  call void %callback(i64 0)\n"
      "  ret void\n"
      "}\n";
  static LLVMExecutionEngineRef engine = NULL;
  LLVMModuleRef module = NULL;
  char* error = NULL;
  if (engine != NULL) LLVMDisposeExecutionEngine(engine);
  LLVMLinkInMCJIT();
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  if (LLVMParseIRInContext(
          LLVMGetGlobalContext(),
          LLVMCreateMemoryBufferWithMemoryRangeCopy(kSource, strlen(kSource), "ir"), &module,
          &error) ||
      LLVMCreateMCJITCompilerForModule(&engine, module, NULL, 0, &error))
    abort();
  ((void (*)(void (*)(long)))LLVMGetFunctionAddress(engine, "made_by_llvm"))(Reached);
}
