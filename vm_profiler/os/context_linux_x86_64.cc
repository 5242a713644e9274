#include <ucontext.h>

#include "vm_profiler/context.h"
#include "vm_profiler/os/signals_linux.h"

namespace vmp {

Context ContextFromSignal(const void* ucontext) {
  static constexpr std::array<int, cpu::kRegisterCount> kKernelIndex = {
      REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
      REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  const auto& saved = *static_cast<const ucontext_t*>(ucontext);
  const auto value = [&saved](int index) {
    return Address(static_cast<uintptr_t>(saved.uc_mcontext.gregs[index]));
  };

  Context context{.signal_stack = internal::RangeOf(saved.uc_stack),
                  .ucontext = const_cast<void*>(ucontext)};
  context.registers.set_pc(value(REG_RIP));
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    context.registers.Set(static_cast<Register>(i), value(kKernelIndex[i]));
  }
  return context;
}

}  // namespace vmp
