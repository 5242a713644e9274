// How `vmp` finds its way into a VM that embeds the library and has no agent to speak for it.
#pragma once

#include <string_view>

#include "vm_profiler/os/thread_stacks.h"

namespace vmp::internal {

// A program or a library that has the profiler in it has a section of this name, which holds one
// Descriptor. In release 0.1.0 the section holds a single byte.
inline constexpr std::string_view kDescriptorSection = ".vm_profiler";

struct Descriptor {
  static constexpr uint32_t kMagic = 0x44504d56;  // "VMPD"
  // It covers PublishedThread, PublishedChains, and the layouts in this folder and in
  // codemap/internal/published.h.
  static constexpr uint32_t kVersion = 2;

  // These two stay where they are in every version.
  uint32_t magic = kMagic;
  uint32_t version = kVersion;
  // Of the process's PublishedCodeMap. It is zero until the VM first uses the library.
  uintptr_t code_map = 0;
  // What PlaceOfPublishedThreads gives. It is zero until any thread has a PublishedThread.
  ptrdiff_t thread_offset = 0;
  // Of the process's PublishedChains. It is zero until a VM adds a frame chain.
  uintptr_t frame_chains = 0;
};

}  // namespace vmp::internal
