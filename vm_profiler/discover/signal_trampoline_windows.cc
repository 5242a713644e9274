#include "vm_profiler/discover/signal_trampoline.h"

namespace vmp::internal {

// Exceptions and callbacks enter through ntdll.dll, whose unwind data describes those frames.
std::optional<Region> FindSignalTrampoline(Target& /*target*/,
                                           std::span<const LoadedImage> /*images*/) {
  return std::nullopt;
}

}  // namespace vmp::internal
