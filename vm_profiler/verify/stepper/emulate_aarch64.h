// The stepper runs a copy of each instruction at another address, followed by a trap. That would
// break branches, pc-relative addresses and exclusive accesses, so those are emulated on the
// signal's saved registers instead. Everything here is async-signal-safe.
#pragma once

#include <ucontext.h>

#include "codemap/machine/decoder_aarch64.h"

namespace vmp::internal::aarch64 {

// What a thread's last exclusive load read. A trap clears the CPU's exclusive monitor, so a stepped
// exclusive store would always fail. It is emulated as a compare-and-swap against this value.
struct Reservation {
  Address address;
  __uint128_t value = 0;
};

// `in` is the decoded `word`. Returns false, and changes nothing, if the instruction needs no
// emulation.
bool Emulate(Word word, const Decoded& in, mcontext_t& registers, Reservation& reservation);

}  // namespace vmp::internal::aarch64
