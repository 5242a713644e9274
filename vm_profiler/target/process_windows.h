// What is asked in the same way of this process and of another, given a handle.
#pragma once

#include "vm_profiler/os/system_windows.h"
#include "vm_profiler/target/target.h"

namespace vmp::internal {

// Where each module is loaded. It reads the loader's list without its lock, and gives nothing if
// that is being built or changed.
std::optional<std::vector<HMODULE>> ListModules(HANDLE process);

// Gives nothing for a module with no x86-64 code.
std::optional<LoadedImage> DescribeImage(const MemoryReader& process, HMODULE module,
                                         std::string path);

// These three are the methods of Target.
void FindFileOf(LoadedImage& image);
std::vector<uint8_t> CopyFromImageIn(const MemoryReader& process, const LoadedImage& image,
                                     AddressRange range);
void ForEachMappingOf(HANDLE process, const std::function<bool(const MappedRange&)>& visit);

}  // namespace vmp::internal
