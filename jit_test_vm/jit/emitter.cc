#include "jit_test_vm/jit/emitter.h"

#include "jit_test_vm/runtime/state.h"

namespace jit_test_vm {

vmp::Result<EmittedCode> CodeBuffer::Take(vmp::Region region, vmp::Result<vmp::UnwindTable> rules,
                                          std::vector<SequenceStart> sequences) const {
  if (!rules.ok()) return rules.error();
  if (holder.hasUnresolvedLinks() || holder.hasRelocEntries()) {
    return vmp::InvalidArgument("the code has an unbound label, or cannot be moved");
  }
  region.rules = std::move(rules).value();
  const asmjit::CodeBuffer& bytes = holder.textSection()->buffer();
  return EmittedCode{{bytes.begin(), bytes.end()}, std::move(region), std::move(sequences)};
}

vmp::Result<EmittedCode> Emitter::Finish(vmp::Region region) {
  region.positions = Positions();
  return Take(std::move(region), Rules(), std::move(sequences_));
}

void Emitter::SelectEntry() {
  mov(x86::rax, Field(kCallee, offsetof(CallTarget, entry)));
  cmp(kArgumentCount, x86::dword_ptr(kCallee, offsetof(CallTarget, parameter_count)));
  cmovne(x86::rax, Field(kCallee, offsetof(CallTarget, mismatch_entry)));
}

void Emitter::PushWords(const x86::Gp& base, size_t offset) {
  const asmjit::Label next = newLabel();
  const asmjit::Label done = newLabel();
  ForgetStackPointer();
  bind(next);
  sub(x86::rcx, 1);
  jb(done);
  push(x86::qword_ptr(base, x86::rcx, 3, static_cast<int32_t>(offset)));
  jmp(next);
  bind(done);
}

void Emitter::DropAdaptor(vmp::Address adaptor_return) {
  const vmp::UnwindRule links_in_registers = vmp::layouts::TailCallShuffle(kLinks, 0)[0];
  const asmjit::Label done = newLabel();
  Begin(Sequence::kDropAdaptor);
  Assume(links_in_registers);
  mov(x86::rax, adaptor_return.value());
  cmp(kReturnAddress, x86::rax);
  jne(done);
  mov(kCallersSp, x86::qword_ptr(kCallersFp, -Words(1)));
  Assume(vmp::layouts::DroppingAdaptor(kLinks)[0]);
  mov(kReturnAddress, x86::qword_ptr(kCallersFp, Words(1)));
  mov(kCallersFp, x86::qword_ptr(kCallersFp));
  bind(done);
}

}  // namespace jit_test_vm
