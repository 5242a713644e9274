#pragma once

#include <cstdint>

// MSVC has no inline assembly on x86-64, so the library reads its caller's registers instead.
extern "C" void vmp_internal_read_frame_registers(uintptr_t* pc, uintptr_t* sp, uintptr_t* fp);

namespace vmp::internal {

__forceinline void ReadFrameRegisters(uintptr_t& pc, uintptr_t& sp, uintptr_t& fp) {
  vmp_internal_read_frame_registers(&pc, &sp, &fp);
}

}  // namespace vmp::internal
