// The calling convention of generated code, and the sequences that stubs and functions share.
//
// The caller pushes the arguments, last first, and the callee pops them. That is what lets a tail
// call change their number. The result comes back in rax. Callee-saved registers are as in C.
#pragma once

#include "codemap/asmjit/rule_assembler.h"
#include "codemap/layouts.h"
#include "jit_test_vm/jit/code_space.h"

namespace jit_test_vm {

namespace x86 = asmjit::x86;

inline constexpr x86::Gpq kState = x86::r15;
inline constexpr x86::Gpq kCallee = x86::rdi;         // A CallTarget, at each call.
inline constexpr x86::Gpd kArgumentCount = x86::esi;  // Likewise.
inline constexpr x86::Gpq kCallersSp = x86::rdx;  // Likewise: where rsp will be after the return.

// While a frame is being taken apart, these two and kCallersSp are its links to its caller.
inline constexpr x86::Gpq kReturnAddress = x86::r10;
inline constexpr x86::Gpq kCallersFp = x86::r11;
inline constexpr vmp::layouts::LinkRegisters kLinks{vmp::Register::kRdx, vmp::Register::kR10,
                                                    vmp::Register::kR11};

// The stub that is entered with those links loaded.
inline constexpr const char* kPendingTailCallName = "pending tail call";

constexpr int32_t Words(std::integral auto count) {
  return static_cast<int32_t>(count) * vmp::kWordSize;
}

inline x86::Mem Field(const x86::Gp& object, size_t offset) {
  return x86::qword_ptr(object, static_cast<int32_t>(offset));
}

// Holds the buffer, which has to be constructed before the assembler.
struct CodeBuffer {
  CodeBuffer() { holder.init(asmjit::Environment::host()); }
  // `region` needs no range.
  vmp::Result<EmittedCode> Take(vmp::Region region, vmp::Result<vmp::UnwindTable> rules,
                                std::vector<SequenceStart> sequences) const;

  asmjit::CodeHolder holder;
};

// Emits code that refers to nothing outside itself by distance, so that it can be moved.
class Emitter : private CodeBuffer, public vmp::RuleAssembler {
 public:
  Emitter() : RuleAssembler(&holder) {}

  void Begin(Sequence kind) { sequences_.push_back({here(), kind}); }
  // `region` needs no range, rules or positions.
  vmp::Result<EmittedCode> Finish(vmp::Region region);

  // rax = the entry of kCallee that suits kArgumentCount.
  void SelectEntry();
  // Pushes rcx words, the lowest of which is at `base + offset`.
  void PushWords(const x86::Gp& base, size_t offset);
  // With the links loaded: if they lead to the adaptor, takes over its links instead.
  void DropAdaptor(vmp::Address adaptor_return);

 private:
  std::vector<SequenceStart> sequences_;
};

}  // namespace jit_test_vm
