#pragma once

#include "vm_profiler/images/elf/elf_sections.h"

namespace vmp::internal {

struct DebugFile {
  std::string path;  // Empty if there is none.
  HeldFile file;     // Empty if the one at `path` is of another build.
};

// Looks for an image's separate debug file, by build id and then by .gnu_debuglink, in the places
// that GDB tries. It never asks a debuginfod server. With a `needed_section`, such as "frame" for
// .debug_frame, a file that lacks that is passed over. That may save computing its checksum.
DebugFile FindDebugFile(const LoadedImage& image, std::span<const uint8_t> debug_link,
                        std::string_view needed_section = {});

}  // namespace vmp::internal
