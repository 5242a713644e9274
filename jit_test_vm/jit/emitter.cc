#include "jit_test_vm/jit/emitter.h"

namespace jit_test_vm {
namespace {

// The registers that make up a frame record, other than a return address that the call has pushed.
std::vector<Register> RecordRegisters() {
  if (vmp::cpu::kLinkRegister) return {kFramePointer, *vmp::cpu::kLinkRegister};
  return {kFramePointer};
}

template <typename Word>
std::span<const Word> GroupAt(std::span<const Word> words, size_t first) {
  return words.subspan(first, std::min(kWordsPerPush, words.size() - first));
}

}  // namespace

Slot AfterPushing(int32_t bytes, Slot slot) {
  if (slot.base == kStackPointer) slot.offset += bytes;
  return slot;
}

Operand AfterPushing(int32_t bytes, const Operand& operand) {
  const Slot* slot = std::get_if<Slot>(&operand);
  return slot != nullptr ? AfterPushing(bytes, *slot) : operand;
}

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

void Emitter::PushRecord() { SaveRegisters(RecordRegisters()); }

void Emitter::PopRecord() { RestoreRegisters(RecordRegisters()); }

void Emitter::SaveRegisters(std::span<const Register> registers) {
  for (size_t first = 0; first < registers.size(); first += kWordsPerPush) {
    const std::span group = GroupAt(registers, first);
    PushArguments(std::vector<Operand>(group.begin(), group.end()));
  }
}

void Emitter::RestoreRegisters(std::span<const Register> registers) {
  for (size_t i = registers.size(); i-- > 0;) {
    if (i % kWordsPerPush == 0) Pop(GroupAt(registers, i));
  }
}

int32_t Emitter::SavedAt(size_t index) { return Words(index % kWordsPerPush) - Padded(index + 1); }

int32_t Emitter::PushArguments(std::span<const Operand> arguments) {
  int32_t pushed = 0;
  for (size_t i = arguments.size(); i-- > 0;) {
    if (i % kWordsPerPush != 0) continue;
    std::vector<Operand> group;
    for (const Operand& argument : GroupAt(arguments, i))
      group.push_back(AfterPushing(pushed, argument));
    Push(group);
    pushed += vmp::cpu::kPushSize;
  }
  return pushed;
}

void Emitter::DropAdaptor(vmp::Address adaptor_return) {
  const asmjit::Label done = newLabel();
  Begin(Sequence::kDropAdaptor);
  Assume(vmp::layouts::TailCallShuffle(Links(), 0)[0]);
  Move(kResult, Constant(adaptor_return));
  JumpIf(kReturnAddress, Condition::kNotEqual, kResult, done);
  Move(kCallersSp, Slot{kCallersFp, -Words(1)});
  Assume(vmp::layouts::DroppingAdaptor(Links())[0]);
  Move(kReturnAddress, Slot{kCallersFp, Words(1)});
  Move(kCallersFp, Slot{kCallersFp});
  bind(done);
}

}  // namespace jit_test_vm
