#pragma once

#include <array>
#include <optional>

#include "vm_profiler/os/system_windows.h"
#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

// The headers of an x86-64 program or DLL. They are the same in its file and in memory.
struct PeHeaders {
  // `start` is where the image is loaded, or zero in a file. Gives nothing for any other kind of
  // file. Async-signal-safe if `memory` is.
  static std::optional<PeHeaders> Read(const MemoryReader& memory, Address start);

  std::span<const IMAGE_SECTION_HEADER> sections() const {
    return std::span(section_room).first(nt.FileHeader.NumberOfSections);
  }

  // Empty if the image has no such directory.
  IMAGE_DATA_DIRECTORY directory(size_t index) const {
    return index < nt.OptionalHeader.NumberOfRvaAndSizes ? nt.OptionalHeader.DataDirectory[index]
                                                         : IMAGE_DATA_DIRECTORY{};
  }

  // From the first executable section to the last.
  AddressRange CodeAt(Address base) const;

  // The time stamp and the size, by which symbol servers know an image, and then the checksum. A
  // reproducible build may differ in nothing else.
  std::vector<uint8_t> BuildId() const;

  IMAGE_NT_HEADERS64 nt;
  std::array<IMAGE_SECTION_HEADER, 96> section_room;  // The loader takes no more.
};

}  // namespace vmp::internal
