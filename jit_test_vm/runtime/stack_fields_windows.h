// Where a thread's TEB, which the gs segment points at, has the bounds of its present stack.
#pragma once

#include <array>
#include <cstdint>

namespace jit_test_vm {

inline constexpr int32_t kStackTopField = 0x8;
inline constexpr int32_t kCommittedBottomField = 0x10;
inline constexpr int32_t kReservedBottomField = 0x1478;

inline constexpr std::array kStackFields = {kStackTopField, kCommittedBottomField,
                                            kReservedBottomField};

}  // namespace jit_test_vm
