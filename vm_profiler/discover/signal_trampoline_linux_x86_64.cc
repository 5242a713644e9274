#include "vm_profiler/discover/signal_trampoline.h"

namespace vmp::internal {

// On this CPU the trampoline is part of the C library, whose unwind data describes it.
std::optional<Region> FindSignalTrampoline(Target& /*target*/,
                                           std::span<const LoadedImage> /*images*/) {
  return std::nullopt;
}

}  // namespace vmp::internal
