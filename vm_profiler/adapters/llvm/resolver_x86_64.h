// Part of the LLVM adapter's implementation: the code by which an LLLazyJIT enters its compiler on
// x86-64. Until a function is compiled, its stub jumps to a trampoline of its own:
//
//   call [rip + resolver]
//
// All trampolines call the one resolver:
//
//   push rbp
//   mov rbp, rsp
//   ... save the registers, and call the compiler ...
//   mov [rbp + 8], rax    Overwrites the return address with that of the compiled function.
//   ... restore the registers ...
//   pop rbp
//   ret                   So this is a jump, and the trampoline is never returned to.
//
// Inference cannot follow that, so the rules are written out here. The code is recognized by its
// bytes, and any other code, such as another CPU's, gets no region rather than wrong rules.
#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/ExecutionEngine/Orc/OrcABISupport.h>

#include <cstring>
#include <optional>

#include "codemap/layouts.h"
#include "codemap/region.h"

namespace vmp::internal::orc {

inline constexpr size_t kTrampolineSize = llvm::orc::OrcX86_64_SysV::TrampolineSize;

// Returns the address that the trampoline calls, or nothing if the code is no such trampoline.
inline std::optional<Address> ResolverCalledBy(Address trampoline) {
  constexpr llvm::StringLiteral kCallOpcode = "\xff\x15";
  const char* code = trampoline.As<const char>();
  if (llvm::StringRef(code, kCallOpcode.size()) != kCallOpcode) return std::nullopt;
  int32_t displacement = 0;
  std::memcpy(&displacement, code + kCallOpcode.size(), sizeof displacement);
  uintptr_t resolver = 0;
  std::memcpy(&resolver, code + kCallOpcode.size() + sizeof displacement + displacement,
              sizeof resolver);
  return Address(resolver);
}

// The rule for a frame with one more word between its saved frame pointer and its return address.
inline UnwindRule PastOneWord(UnwindRule rule) {
  rule.cfa.offset += kWordSize;
  Location& frame_pointer = rule.registers[Raw(cpu::kFramePointer)];
  if (frame_pointer.kind == Location::Kind::kAtCfa) frame_pointer.offset -= kWordSize;
  return rule;
}

inline std::optional<Region> ResolverRegion(Address resolver) {
  constexpr llvm::StringLiteral kPrologue = "\x55\x48\x89\xe5";
  constexpr llvm::StringLiteral kOverwrite = "\x48\x89\x45\x08";
  constexpr llvm::StringLiteral kEpilogue = "\x5d\xc3";
  const llvm::StringRef code(resolver.As<const char>(),
                             llvm::orc::OrcX86_64_SysV::ResolverCodeSize);
  // The search is from the end, because the addresses that come earlier could hold any bytes.
  const size_t overwrite = code.rfind(kOverwrite);
  if (code.take_front(kPrologue.size()) != kPrologue || overwrite == llvm::StringRef::npos ||
      code.take_back(kEpilogue.size()) != kEpilogue)
    return std::nullopt;

  const Layout states = layouts::FramePointerFunction();
  Result<UnwindTable> rules =
      UnwindTableBuilder()
          .Add(CodeOffset{0}, states[0])
          .Add(CodeOffset{1}, states[1])
          .Add(static_cast<CodeOffset>(kPrologue.size()), states[2])
          .Add(static_cast<CodeOffset>(overwrite + kOverwrite.size()), PastOneWord(states[2]))
          .Add(static_cast<CodeOffset>(code.size() - 1), PastOneWord(states[3]))
          .Build();
  if (!rules.ok()) return std::nullopt;
  return Region{{resolver, code.size()}, {"lazy resolver"}, Tier::kStub, std::move(rules).value()};
}

}  // namespace vmp::internal::orc
