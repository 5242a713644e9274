#include "codemap/asmjit/effects_aarch64.h"

#include <array>

#include "codemap/internal/decoder_aarch64.h"

namespace vmp::asmjit_support {
namespace {

using internal::aarch64::Decoded;
using Kind = Decoded::Kind;

void Apply(FrameState& state, const Decoded& in) {
  const auto read = [&state](std::optional<Register> reg) {
    return reg ? state.Get(*reg) : Symbolic();
  };
  const Symbolic address = in.is_indexed ? Symbolic() : read(in.base).Plus(in.offset);
  std::array<Symbolic, cpu::kRegisterCount> results{};
  const auto give = [&results](std::optional<Register> reg, Symbolic value) {
    if (reg) results[Raw(*reg)] = value;
  };
  if (in.added_to_base != 0) give(in.base, read(in.base).Plus(in.added_to_base));
  if (in.kind == Kind::kAdd) give(in.first, address);
  if (in.kind == Kind::kLoad) {
    give(in.first, state.Load(address));
    give(in.second, state.Load(address.Plus(kWordSize)));
  }
  if (in.kind == Kind::kStore) {
    state.Store(address, in.bytes, {});
    if (in.first) state.Store(address, kWordSize, read(in.first));
    if (in.second) state.Store(address.Plus(kWordSize), kWordSize, read(in.second));
  }
  if (in.kind == Kind::kSign) state.NoteSigning();
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (const auto reg = static_cast<Register>(i); in.Writes(reg)) state.Set(reg, results[i]);
  }
}

Control ControlOf(Kind kind) {
  switch (kind) {
    case Kind::kCall:
      return Control::kCall;
    case Kind::kBranch:
      return Control::kBranch;
    case Kind::kJump:
      return Control::kJump;
    case Kind::kReturn:
    case Kind::kTrap:
    case Kind::kInvalid:
      return Control::kEnds;
    default:
      return Control::kGoesOn;
  }
}

}  // namespace

Control FollowCode(FrameState& state, std::span<const uint8_t> code) {
  using internal::aarch64::kInstructionSize;
  Control control = Control::kGoesOn;
  for (; code.size() >= kInstructionSize; code = code.subspan(kInstructionSize)) {
    const Decoded decoded = Decode(internal::aarch64::WordAt(code.data()));
    control = ControlOf(decoded.kind);
    if (control != Control::kCall) Apply(state, decoded);
  }
  return control;
}

}  // namespace vmp::asmjit_support
