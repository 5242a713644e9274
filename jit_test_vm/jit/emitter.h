// The calling convention of generated code, and the operations that stubs and functions are made
// of. Each CPU's emitter_*.cc picks the registers and the instructions, and nothing else differs.
// Those two files stay apart on purpose. They share no instruction, and each should emit what a
// real JIT for its CPU would, since that is the code that the profiler has to unwind.
//
// The caller pushes the arguments, last first, and the callee pops them. That is what lets a tail
// call change their number. Callee-saved registers are as in C.
#pragma once

#include <variant>

#include "codemap/asmjit/rule_assembler.h"
#include "codemap/layouts.h"
#include "jit_test_vm/jit/asmjit_names.h"
#include "jit_test_vm/jit/code_space.h"

namespace jit_test_vm {

using vmp::Register;
using vmp::cpu::kFramePointer;
using vmp::cpu::kStackPointer;

inline constexpr Register kState = vmp::cpu::kCalleeSaved.back();  // Points at the VM's State.
extern const Register kResult;  // Holds a function's result, and is otherwise scratch.
// Holds the result of a C function. It may be the same register as another of these.
extern const Register kNativeResult;

// These five also hold the first five arguments of a C function, in order, once it has called
// LoadFifthArgument. A caller sets the first three for every call.
extern const Register kCallee;         // Points at the CallTarget.
extern const Register kArgumentCount;  // How many arguments were pushed.
extern const Register kCallersSp;      // Where the stack pointer will be after the return.
extern const Register kSecond;         // Scratch, for an operation's second operand.
extern const Register kTarget;         // Scratch, for the address to call or jump to.

// A tail call overwrites its own frame, so it first loads what leads to its caller into these two
// registers and kCallersSp. The three are called the links. kCallersFp may be the same register as
// kSecond, since Win64 has only seven scratch registers.
extern const Register kReturnAddress;
extern const Register kCallersFp;
// How many bytes a C function may use above its return address. Its caller must reserve them.
extern const int32_t kHomeSpace;

inline vmp::layouts::LinkRegisters Links() { return {kCallersSp, kReturnAddress, kCallersFp}; }

// The name of the one stub that is entered by a jump with the links loaded, rather than by a call.
inline constexpr const char* kPendingTailCallName = "pending tail call";

constexpr int32_t Words(std::integral auto count) {
  return static_cast<int32_t>(count) * vmp::kWordSize;
}

inline constexpr size_t kWordsPerPush = vmp::cpu::kPushSize / vmp::kWordSize;

// The bytes that `count` words take on the stack, with any padding that the CPU needs above them.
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

// A push moves the stack pointer, and so the offset of every slot that is addressed from it. These
// give the operand for the same place once `bytes` more have been pushed.
Slot AfterPushing(int32_t bytes, Slot slot);
Operand AfterPushing(int32_t bytes, const Operand& operand);

inline int64_t Constant(vmp::Address address) { return static_cast<int64_t>(address.value()); }
inline int64_t Constant(const void* pointer) { return Constant(vmp::Address::Of(pointer)); }

enum class Condition : uint8_t { kEqual, kNotEqual, kLess, kLessOrEqual, kGreater, kBelow };

// Holds asmjit's buffer. It is a base class of Emitter so that it is constructed before the
// assembler.
struct CodeBuffer {
  CodeBuffer() { holder.init(asmjit::Environment::host()); }
  // Copies the code out of the buffer. The range of `region` is set later, when the code is
  // installed.
  vmp::Result<EmittedCode> Take(vmp::Region region, vmp::Result<vmp::UnwindTable> rules,
                                std::vector<SequenceStart> sequences) const;

  asmjit::CodeHolder holder;
};

// Emits code that has no pc-relative reference to anything outside itself, so that it can be moved.
class Emitter : private CodeBuffer, public vmp::RuleAssembler {
 public:
  Emitter() : RuleAssembler(&holder) {}

  // Marks the start of a sequence of instructions, for the tests of coverage.
  void Begin(Sequence kind) { sequences_.push_back({here(), kind}); }
  // Returns the code, with `region` given its rules and positions.
  vmp::Result<EmittedCode> Finish(vmp::Region region);

  // A frame record is the caller's frame pointer, with the return address above it.
  void PushRecord();
  void PopRecord();
  void SaveRegisters(std::span<const Register> registers);
  void RestoreRegisters(std::span<const Register> registers);
  // The offset at which SaveRegisters puts its register number `index`, from the stack pointer
  // before it ran.
  static int32_t SavedAt(size_t index);
  // Pushes the last argument first, so that the first ends up lowest. Returns the bytes that they
  // take.
  int32_t PushArguments(std::span<const Operand> arguments);
  // A chain of tail calls would grow the stack if each left an arguments adaptor behind. If the
  // loaded links return into the adaptor, this replaces them with the adaptor's own links.
  void DropAdaptor(vmp::Address adaptor_return);

  // The rest is for each CPU to define. Where a constant has to go through a register, that may be
  // kResult.

  // At most one operand may be a slot, and a constant may be moved only to a register.
  void Move(const Operand& to, const Operand& from);
  void LoadInt32(Register to, Slot from);
  void LoadAddress(Register to, Slot slot);
  void LoadAddress(Register to, const asmjit::Label& label);
  void Add(const Operand& to, int32_t amount);
  void Xor(Register to, Register with);

  // These three take tagged integers in kResult and kSecond, leave any result in kResult, and may
  // overwrite kArgumentCount and kCallersSp.
  void JumpUnlessIntegers(const asmjit::Label& label);
  void Calculate(Op op, const asmjit::Label& overflow);
  void Compare(Condition condition);

  void Jump(const asmjit::Label& label);
  void Jump(Register target);
  // At most one operand may be a slot, and a constant on the right must fit in an immediate.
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
  // Pushes as arguments the words from `lowest` upwards. Their number is in kSecond.
  void PushWords(Slot lowest, Missing missing = Missing::kNone);
  // Reserves `bytes` on the stack, and leaves it aligned for a call to C.
  void ReserveAligned(int32_t bytes);
  // The rest is for each calling convention to define.

  // At the entry of code that C calls, this puts the fifth argument in kTarget.
  void LoadFifthArgument();

  // Touches the pages of the `bytes` below the stack pointer in order, on a system whose stacks
  // grow only a page at a time. It may change the flags.
  void ProbeStack(int32_t bytes);

  // A switch of stacks must save and restore more than the general registers: the vector registers
  // that C expects a callee to keep, and any record that the system has of the stack. The first
  // returns the bytes that they take. Both may overwrite kResult.
  int32_t SaveOtherState();
  void RestoreOtherState();

 private:
  // Each emits one instruction, for at most kWordsPerPush words. The first word has the lowest
  // address.
  void Push(std::span<const Operand> words);
  void Pop(std::span<const Register> registers);

  std::vector<SequenceStart> sequences_;
};

// Builds Stubs::checksum with asmjit's Compiler, which lays out the frame itself. It folds the
// elements with `mix_in(sum, element)`. Each CPU defines it.
vmp::Result<vmp::UnwindTable> CompileChecksum(asmjit::CodeHolder& holder,
                                              int64_t (*mix_in)(int64_t, int64_t));

}  // namespace jit_test_vm
