// What both kinds of target share on Linux: the files in /proc, and the program headers by which
// the kernel and the loader describe an image.
#pragma once

#include <elf.h>

#include "vm_profiler/target/target.h"

namespace vmp::internal {

inline constexpr std::string_view kVdsoName = "[vdso]";
inline constexpr const char* kThisProgram = "/proc/self/exe";
// Only so much of a segment is searched for the build id.
inline constexpr size_t kLargestNotes = 4096;

// Such as "/proc/12".
inline std::string DirectoryOf(ProcessId process) {
  return "/proc/" + std::to_string(Raw(process));
}

// `directory` is a process's own, such as "/proc/self".
std::vector<ThreadId> ListThreadsIn(const std::string& directory);
void ForEachMappingIn(const std::string& directory,
                      const std::function<bool(const MappedRange&)>& visit);

struct ImageHeaders {
  Address bias;
  std::span<const Elf64_Phdr> program_headers;
  bool is_vdso = false;
  bool is_loader = false;
};

// Fills in all but the paths. It asks `memory` only for parts of the image's readable segments.
LoadedImage DescribeImage(const ImageHeaders& headers, const MemoryReader& memory);
// The same, from the file alone.
LoadedImage DescribeImageInFile(const ImageHeaders& headers, const HeldFile& file);

// Returns none unless an ELF file's header is at `start`.
std::vector<Elf64_Phdr> ReadProgramHeaders(const MemoryReader& memory, Address start);
// Empty if it has none.
std::vector<uint8_t> BuildIdOf(const HeldFile& file);

// Whether all of the range lies within one of the image's readable segments.
bool IsReadablePart(const LoadedImage& image, AddressRange range);

// Finds the GNU build id among the notes of a segment or a section.
std::span<const uint8_t> FindBuildId(std::span<const uint8_t> notes, size_t alignment);

}  // namespace vmp::internal
