#include <ucontext.h>

#include "vm_profiler/context.h"
#include "vm_profiler/os/signals_linux.h"

namespace vmp {

Context ContextFromSignal(const void* ucontext) {
  const auto& saved = *static_cast<const ucontext_t*>(ucontext);
  Context context{.signal_stack = internal::RangeOf(saved.uc_stack),
                  .ucontext = const_cast<void*>(ucontext)};
  context.registers.set_pc(Address(saved.uc_mcontext.pc));
  context.registers.Set(Register::kSp, Address(saved.uc_mcontext.sp));
  for (size_t i = 0; i < Raw(Register::kSp); ++i)
    context.registers.Set(static_cast<Register>(i), Address(saved.uc_mcontext.regs[i]));
  return context;
}

}  // namespace vmp
