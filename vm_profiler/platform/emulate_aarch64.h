// Carries out, on a signal's saved registers, the instructions that would go wrong if they ran at
// another address or with a trap after them. Everything here is async-signal-safe.
#pragma once

#include <ucontext.h>

#include "codemap/internal/decoder_aarch64.h"

namespace vmp::internal::aarch64 {

// What a thread's last exclusive load saw. A trap makes the CPU forget that, so the store that
// follows becomes a compare-and-swap.
struct Reservation {
  Address address;
  __uint128_t value = 0;
};

// Returns false, and changes nothing, for an instruction that is none of those.
bool Emulate(Word word, mcontext_t& registers, Reservation& reservation);

}  // namespace vmp::internal::aarch64
