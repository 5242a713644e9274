// The calling convention of generated code, and the operations that stubs and functions are made
// of. Each CPU's emitter_*.cc picks the registers and the instructions, and nothing else differs.
//
// The caller pushes the arguments, last first, and the callee pops them. That is what lets a tail
// call change their number. Callee-saved registers are as in C.
#pragma once

#include <variant>

#include "codemap/asmjit/rule_assembler.h"
#include "codemap/layouts.h"
#include "jit_test_vm/jit/code_space.h"

namespace jit_test_vm {

using vmp::Register;
using vmp::cpu::kFramePointer;
using vmp::cpu::kStackPointer;

inline constexpr Register kState = vmp::cpu::kCalleeSaved.back();
extern const Register kResult;        // Scratch, but for a return.
extern const Register kNativeResult;  // What C returns in. It may be any of these.
// These five are also C's first arguments, in order.
extern const Register kCallee;         // A CallTarget, at each call.
extern const Register kArgumentCount;  // Likewise.
extern const Register kCallersSp;  // Likewise: where the stack pointer will be after the return.
extern const Register kSecond;     // Scratch.
extern const Register kTarget;     // Scratch.

// While a frame is being taken apart, these two and kCallersSp are its links to its caller.
extern const Register kReturnAddress;
extern const Register kCallersFp;
inline vmp::layouts::LinkRegisters Links() { return {kCallersSp, kReturnAddress, kCallersFp}; }

// The stub that is entered with those links loaded.
inline constexpr const char* kPendingTailCallName = "pending tail call";

constexpr int32_t Words(std::integral auto count) {
  return static_cast<int32_t>(count) * vmp::kWordSize;
}

inline constexpr size_t kWordsPerPush = vmp::cpu::kPushSize / vmp::kWordSize;

// The bytes that so many words take on the stack. Any padding is above them.
constexpr int32_t Padded(size_t count) {
  return Words((count + kWordsPerPush - 1) / kWordsPerPush * kWordsPerPush);
}

// A word of memory.
struct Slot {
  Register base;
  int32_t offset = 0;
};

inline Slot Field(Register object, size_t offset) { return {object, static_cast<int32_t>(offset)}; }

// A constant, a register or a slot.
using Operand = std::variant<int64_t, Register, Slot>;

inline int64_t Constant(vmp::Address address) { return static_cast<int64_t>(address.value()); }
inline int64_t Constant(const void* pointer) { return Constant(vmp::Address::Of(pointer)); }

enum class Condition : uint8_t { kEqual, kNotEqual, kLess, kLessOrEqual, kGreater, kBelow };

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

  // The frame record: the caller's frame pointer, with the return address above it.
  void PushRecord();
  void PopRecord();
  void SaveRegisters(std::span<const Register> registers);
  void RestoreRegisters(std::span<const Register> registers);
  // Where that puts one, from the stack pointer before it.
  static int32_t SavedAt(size_t index);
  // The first ends up lowest. Returns the bytes that they take.
  int32_t PushArguments(std::span<const Operand> arguments);
  // With the links loaded: if they lead to the adaptor, takes over its links instead.
  void DropAdaptor(vmp::Address adaptor_return);

  // The rest is for each CPU to define. Where a constant has to go through a register, that may be
  // kResult.

  // At most one is a slot, and a constant goes only to a register.
  void Move(const Operand& to, const Operand& from);
  void LoadInt32(Register to, Slot from);
  void LoadAddress(Register to, Slot slot);
  void LoadAddress(Register to, const asmjit::Label& label);
  void Add(const Operand& to, int32_t amount);
  void Xor(Register to, Register with);

  // These work on tagged integers, from kResult and kSecond to kResult, and overwrite kCallersSp.
  void JumpUnlessIntegers(const asmjit::Label& label);
  void Calculate(Op op, const asmjit::Label& overflow);
  void Compare(Condition condition);

  void Jump(const asmjit::Label& label);
  void Jump(Register target);
  // At most one is a slot, and a constant on the right is small.
  void JumpIf(const Operand& left, Condition condition, const Operand& right,
              const asmjit::Label& label);
  void JumpIfAnyBit(Register reg, uint8_t mask, const asmjit::Label& label);
  void Call(const Operand& target, int32_t popped_bytes = 0);
  void Return(int32_t popped_bytes = 0);
  // Puts kReturnAddress where a call would have left it.
  void PlaceReturnAddress();
  // kResult = the entry of kCallee that suits kArgumentCount.
  void SelectEntry();

  enum class Missing : uint8_t { kNone, kZeroPastArgumentCount };
  // Pushes kSecond words, as arguments, from `lowest` up.
  void PushWords(Slot lowest, Missing missing = Missing::kNone);
  // Makes room, and leaves the stack aligned for C.
  void ReserveAligned(int32_t bytes);
  // The vector registers that C expects a callee to keep. The first returns the bytes they take.
  int32_t SaveVectors();
  void RestoreVectors();

 private:
  // One push or pop, of at most kWordsPerPush words, the lowest first.
  void Push(std::span<const Operand> words);
  void Pop(std::span<const Register> registers);

  std::vector<SequenceStart> sequences_;
};

// Builds Stubs::checksum with asmjit's Compiler, which lays out the frame itself. It folds the
// elements with `mix_in(sum, element)`. For each CPU to define.
vmp::Result<vmp::UnwindTable> CompileChecksum(asmjit::CodeHolder& holder,
                                              int64_t (*mix_in)(int64_t, int64_t));

}  // namespace jit_test_vm
