#include "vm_profiler/interrupter.h"
#include "vm_profiler/os/interrupts.h"

namespace vmp {

// A suspension cuts no call short, so there is nothing to guard against.
uint64_t internal::BlockInterrupts() { return 0; }
void internal::UnblockInterrupts(uint64_t /*signals*/) {}

ScopedNoInterrupts::ScopedNoInterrupts() : blocked_signals_(internal::BlockInterrupts()) {}
ScopedNoInterrupts::~ScopedNoInterrupts() { internal::UnblockInterrupts(blocked_signals_); }

}  // namespace vmp
