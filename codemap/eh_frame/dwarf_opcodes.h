// The numbers that DWARF 5 and the Linux Standard Base give to operations and encodings.
#pragma once

#include <cstdint>

namespace vmp::internal {

// DW_OP_*: the expression operations that make sense in call frame information.
namespace dw_op {
enum : uint8_t {
  kAddr = 0x03,
  kDeref = 0x06,
  kConst1u = 0x08,
  kConst1s,
  kConst2u,
  kConst2s,
  kConst4u,
  kConst4s,
  kConst8u,
  kConst8s,
  kConstu,
  kConsts,
  kDup = 0x12,
  kDrop,
  kOver,
  kPick,
  kSwap,
  kRot,
  kAbs = 0x19,
  kAnd,
  kDiv,
  kMinus,
  kMod,
  kMul,
  kNeg,
  kNot,
  kOr,
  kPlus,
  kPlusUconst,
  kShl,
  kShr,
  kShra,
  kXor,
  kBra = 0x28,
  kEq,
  kGe,
  kGt,
  kLe,
  kLt,
  kNe,
  kSkip,
  kLit0 = 0x30,
  kLit31 = 0x4f,
  kBreg0 = 0x70,
  kBreg31 = 0x8f,
  kBregx = 0x92,
  kDerefSize = 0x94,
  kNop = 0x96,
};
}  // namespace dw_op

// DW_CFA_*
namespace dw_cfa {
enum : uint8_t {
  kNop = 0x00,
  kSetLoc,
  kAdvanceLoc1,
  kAdvanceLoc2,
  kAdvanceLoc4,
  kOffsetExtended,
  kRestoreExtended,
  kUndefined,
  kSameValue,
  kRegister,
  kRememberState,
  kRestoreState,
  kDefCfa,
  kDefCfaRegister,
  kDefCfaOffset,
  kDefCfaExpression,
  kExpression,
  kOffsetExtendedSf,
  kDefCfaSf,
  kDefCfaOffsetSf,
  kValOffset,
  kValOffsetSf,
  kValExpression,
  kNegateRaState = 0x2d,
  kGnuArgsSize = 0x2e,
  kGnuNegativeOffsetExtended,
  // These three keep an operand in their low six bits.
  kAdvanceLoc = 0x40,
  kOffset = 0x80,
  kRestore = 0xc0,
};
}  // namespace dw_cfa

// DW_EH_PE_*: a format in the low four bits, and what the value is relative to above them.
namespace dw_eh_pe {
enum : uint8_t {
  kAbsptr = 0x00,
  kUleb128,
  kUdata2,
  kUdata4,
  kUdata8,
  kSleb128 = 0x09,
  kSdata2,
  kSdata4,
  kSdata8,
  kFormatMask = 0x0f,
  kPcrel = 0x10,
  kDatarel = 0x30,
  kOmit = 0xff,
};
}  // namespace dw_eh_pe

}  // namespace vmp::internal
