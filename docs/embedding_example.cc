// The program that embedding.md walks through: a VM with one interpreted and one compiled function.
#include <array>
#include <iostream>

#include "codemap/asmjit/rule_assembler.h"
#include "vm_profiler/export.h"
#include "vm_profiler/profiler.h"

// asmjit 1.18 renamed its functions.
#if ASMJIT_LIBRARY_VERSION >= 0x011200
#define newLabel new_label
#endif

namespace {

using Compiled = void (*)();
using Bytecode = std::array<uint8_t, 2>;

Compiled CompileSpin(asmjit::JitRuntime& runtime) {
  using namespace asmjit::x86;
  asmjit::CodeHolder code;
  code.init(runtime.environment());

  vmp::RuleAssembler a(&code);
  const asmjit::Label loop = a.newLabel();
  a.SetPosition({.line = 2});
  a.push(rbx);
  a.mov(rbx, 100'000'000);
  a.bind(loop);
  a.SetPosition({.line = 3});
  a.dec(rbx);
  a.jnz(loop);
  a.pop(rbx);
  a.ret();

  Compiled spin = nullptr;
  runtime.add(&spin, &code);
  const vmp::Result<vmp::RegionId> id = vmp::ProcessCodeMap().Add({
      .range = {vmp::Address::Of(spin), a.offset()},
      .function = {"spin", "app.js", 1},
      .tier = vmp::Tier::kBaseline,
      .rules = a.Rules().value(),
      .positions = a.Positions(),
  });
  if (!id.ok()) std::cerr << id.error().message << '\n';
  return spin;
}

vmp::Result<vmp::RegionId> RegisterBytecode(const Bytecode& bytecode) {
  return vmp::ProcessCodeMap().Add({
      .range = {vmp::Address::Of(bytecode.data()), bytecode.size()},
      .function = {"run", "app.js", 6},
      .tier = vmp::Tier::kInterpreted,
      .positions = {{vmp::CodeOffset{0}, {.line = 7}}, {vmp::CodeOffset{1}, {.line = 8}}},
  });
}

void Interpret(vmp::Stack& stack, const Bytecode& bytecode, Compiled spin) {
  vmp::ScopedInterpretedFrame frame(stack, bytecode.data());
  for (const uint8_t& instruction : bytecode) {
    frame.set_position(&instruction);
    for (uint8_t i = 0; i < instruction; ++i) spin();
  }
}

}  // namespace

int main(int argc, char** argv) {
  asmjit::JitRuntime runtime;
  const Compiled spin = CompileSpin(runtime);
  static constexpr Bytecode kBytecode = {1, 3};
  if (!RegisterBytecode(kBytecode).ok()) return 1;

  vmp::RegisterThisThread("main").OrAbort();
  vmp::StartProfiling({.clock = vmp::Clock::kCpu, .hz = 1000}).OrAbort();
  Interpret(vmp::ThisThreadStacks().current(), kBytecode, spin);
  const vmp::Profile profile = vmp::StopProfiling().value();

  std::cerr << vmp::Summarize(profile);
  vmp::SaveProfile(profile, argc > 1 ? argv[1] : "app.folded").OrAbort();
}
