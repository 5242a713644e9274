// What A64 code does to a frame. Part of RuleAssembler's implementation, which needs no asmjit.
#pragma once

#include <span>

#include "codemap/asmjit/control.h"
#include "codemap/asmjit/frame_state.h"

namespace vmp::asmjit_support {

// `code` is what asmjit made of one instruction, which for a wide constant is several.
Control FollowCode(FrameState& state, std::span<const uint8_t> code);

}  // namespace vmp::asmjit_support
