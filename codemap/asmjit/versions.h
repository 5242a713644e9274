// Part of RuleAssembler's implementation: all that differs between the versions of asmjit.
//
// A VM pins its own copy of asmjit, which has no stable API. Version 1.18 renamed every function
// from camelCase to snake_case, and earlier versions moved several. The other headers in this
// folder use asmjit directly only where every version agrees.
#pragma once

#include <asmjit/core.h>

#include <span>
#include <string>

// Picks the name that a function has in this version of asmjit.
#if ASMJIT_LIBRARY_VERSION >= 0x011200  // 1.18
#define VMP_ASMJIT_NAME(camel_case, snake_case) snake_case
#else
#define VMP_ASMJIT_NAME(camel_case, snake_case) camel_case
#endif

// RuleAssembler hides this method of its base class, so it has to use the same name.
#define VMP_ASMJIT_EMIT_PROLOG VMP_ASMJIT_NAME(emitProlog, emit_prolog)

namespace vmp::asmjit_support {

inline std::string ErrorText(asmjit::Error error) {
  return asmjit::DebugUtils::VMP_ASMJIT_NAME(errorAsString, error_as_string)(error);
}

// Operands.

inline bool IsNone(const asmjit::Operand_& operand) {
  return operand.VMP_ASMJIT_NAME(isNone, is_none)();
}
inline bool IsRegister(const asmjit::Operand_& operand) {
  return operand.VMP_ASMJIT_NAME(isReg, is_reg)();
}
inline bool IsMemory(const asmjit::Operand_& operand) {
  return operand.VMP_ASMJIT_NAME(isMem, is_mem)();
}
inline bool IsImmediate(const asmjit::Operand_& operand) {
  return operand.VMP_ASMJIT_NAME(isImm, is_imm)();
}
inline bool IsLabel(const asmjit::Operand_& operand) {
  return operand.VMP_ASMJIT_NAME(isLabel, is_label)();
}

// The next two read the operand's signature, because the operand's own methods for them have come
// and gone.
inline bool IsGeneralRegister(const asmjit::Operand_& operand) {
  return IsRegister(operand) &&
         operand.signature().VMP_ASMJIT_NAME(regGroup, reg_group)() == asmjit::RegGroup::kGp;
}
// In bytes. It is zero for a memory operand that was given no size.
inline uint32_t DeclaredSize(const asmjit::Operand_& operand) { return operand.signature().size(); }

// Whether an x86 address is a 64-bit register plus a constant, and nothing else.
template <typename X86Memory>
bool IsBasePlusOffset(const X86Memory& memory) {
  return memory.VMP_ASMJIT_NAME(baseType, base_type)() == asmjit::RegType::kGp64 &&
         !memory.VMP_ASMJIT_NAME(hasIndex, has_index)() &&
         !memory.VMP_ASMJIT_NAME(hasSegment, has_segment)();
}
inline uint32_t BaseId(const asmjit::BaseMem& memory) {
  return memory.VMP_ASMJIT_NAME(baseId, base_id)();
}
inline int32_t Displacement(const asmjit::BaseMem& memory) {
  return memory.VMP_ASMJIT_NAME(offsetLo32, offset_lo32)();
}

// Instructions.

// The instruction `id`, with the prefixes and the mask that the emitter holds for it.
inline asmjit::BaseInst PendingInstruction(const asmjit::BaseEmitter& emitter, asmjit::InstId id) {
  return asmjit::BaseInst(id, emitter.VMP_ASMJIT_NAME(instOptions, inst_options)(),
                          emitter.VMP_ASMJIT_NAME(extraReg, extra_reg)());
}
inline asmjit::InstId InstructionId(const asmjit::BaseInst& instruction) {
  return instruction.VMP_ASMJIT_NAME(id, inst_id)();
}
inline asmjit::Error QueryAccess(asmjit::Arch arch, const asmjit::BaseInst& instruction,
                                 std::span<const asmjit::Operand_> operands,
                                 asmjit::InstRWInfo& access) {
  return asmjit::InstAPI::VMP_ASMJIT_NAME(queryRWInfo, query_rw_info)(
      arch, instruction, operands.data(), operands.size(), &access);
}
inline bool IsWritten(const asmjit::OpRWInfo& operand) {
  return operand.VMP_ASMJIT_NAME(isWrite, is_write)();
}

// Assemblers.

inline bool IsInTextSection(const asmjit::BaseAssembler& assembler) {
  return assembler.VMP_ASMJIT_NAME(currentSection, current_section)() ==
         assembler.code()->VMP_ASMJIT_NAME(textSection, text_section)();
}
inline std::span<const uint8_t> EmittedBytes(const asmjit::BaseAssembler& assembler) {
  return {assembler.VMP_ASMJIT_NAME(bufferData, buffer_data)(), assembler.offset()};
}
inline void CopyOptions(const asmjit::BaseEmitter& from, asmjit::BaseEmitter& to) {
  to.VMP_ASMJIT_NAME(addEncodingOptions, add_encoding_options)(
      from.VMP_ASMJIT_NAME(encodingOptions, encoding_options)());
  to.VMP_ASMJIT_NAME(addDiagnosticOptions, add_diagnostic_options)(
      from.VMP_ASMJIT_NAME(diagnosticOptions, diagnostic_options)());
}
inline bool KeepsFramePointer(const asmjit::FuncFrame& frame) {
  return frame.VMP_ASMJIT_NAME(hasPreservedFP, has_preserved_fp)();
}

// Compilers.

inline asmjit::Error RunPasses(asmjit::BaseBuilder& builder) {
  return builder.VMP_ASMJIT_NAME(runPasses, run_passes)();
}
inline asmjit::Error Serialize(asmjit::BaseBuilder& builder, asmjit::BaseEmitter& to) {
  return builder.VMP_ASMJIT_NAME(serializeTo, serialize_to)(&to);
}
inline asmjit::BaseNode* FirstNode(const asmjit::BaseBuilder& builder) {
  return builder.VMP_ASMJIT_NAME(firstNode, first_node)();
}
inline bool IsFunction(const asmjit::BaseNode& node) {
  return node.VMP_ASMJIT_NAME(isFunc, is_func)();
}

}  // namespace vmp::asmjit_support
