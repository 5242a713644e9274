// What the dynamic loader has loaded.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "codemap/address.h"

namespace vmp::internal {

// One ELF image. The views point into it, and are good only within the callback.
struct LoadedImage {
  std::string_view path;                   // As the loader has it, for the name.
  std::string_view path_to_open;           // Empty for the vDSO, which has no file.
  Address bias;                            // What was added to the file's addresses.
  AddressRange code;                       // From the first executable segment to the last.
  std::span<const uint8_t> build_id;       // Empty if it has none.
  std::span<const uint8_t> eh_frame;       // Empty if it has none.
  std::span<const uint8_t> first_segment;  // Starts with the ELF header.
  AddressRange loader_entry;  // In the loader: the code that runs constructors, which has no rules.
};

// How many images have ever been loaded and unloaded.
struct LoaderCounts {
  uint64_t loads = 0;
  uint64_t unloads = 0;

  bool operator==(const LoaderCounts&) const = default;
};

// Both take the loader's lock, so no image is unmapped during the callback.
LoaderCounts CountLoads();
LoaderCounts ForEachLoadedImage(const std::function<void(const LoadedImage&)>& visit);

// Async-signal-safe. Always false before glibc 2.35.
bool IsInLoadedImage(Address address);

// The name of a sanitizer or heap tracker that has taken over malloc, or nothing.
std::string_view FindMallocTracker();

// The GNU build id among a segment's or a section's notes.
std::span<const uint8_t> FindBuildId(std::span<const uint8_t> notes, size_t alignment);

}  // namespace vmp::internal
