// What the programs that embed LLVM share. It hides the differences between LLVM's versions.
#pragma once

#include <llvm/AsmParser/Parser.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

#include <cstdlib>
#include <string>

#include "codemap/address.h"

namespace vmp::test {

// Returns the value of an llvm::Expected, and ends the program at any llvm::Error.
inline const llvm::ExitOnError kOrExit;

inline void InitializeLlvm() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
}

inline llvm::orc::ThreadSafeModule ParseModule(const std::string& text) {
  auto context = std::make_unique<llvm::LLVMContext>();
  llvm::SMDiagnostic problem;
  auto module = llvm::parseAssemblyString(text, problem, *context);
  if (module == nullptr) {
    problem.print("the test's module", llvm::errs());
    std::abort();
  }
  return {std::move(module), std::move(context)};
}

using LlvmFunction = int64_t (*)(int64_t);

inline LlvmFunction LookUp(llvm::orc::ExecutionSession& session, llvm::orc::JITDylib& library,
                           const std::string& name) {
  const auto libraries =
      llvm::orc::makeJITDylibSearchOrder(&library, llvm::orc::JITDylibLookupFlags::MatchAllSymbols);
  const llvm::orc::ExecutorAddr address(
      kOrExit(session.lookup(libraries, session.intern(name))).getAddress());
  return address.toPtr<LlvmFunction>();
}

inline LlvmFunction LookUp(llvm::orc::LLJIT& jit, const std::string& name) {
  return LookUp(jit.getExecutionSession(), jit.getMainJITDylib(), name);
}

// Lets the JIT's code call a function of the program.
inline void Define(llvm::orc::LLJIT& jit, const std::string& name, LlvmFunction function) {
#if LLVM_VERSION_MAJOR >= 17
  const llvm::orc::ExecutorAddr address(Address::Of(function).value());
#else
  const llvm::JITTargetAddress address = Address::Of(function).value();
#endif
  llvm::orc::SymbolMap symbols;
  symbols[jit.mangleAndIntern(name)] = {address, llvm::JITSymbolFlags::Exported};
  kOrExit(jit.getMainJITDylib().define(llvm::orc::absoluteSymbols(std::move(symbols))));
}

}  // namespace vmp::test
