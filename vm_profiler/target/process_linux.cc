#include "vm_profiler/target/process_linux.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <filesystem>

#include "codemap/eh_frame/byte_reader.h"
#include "vm_profiler/os/memory_map_linux.h"

namespace vmp::internal {
namespace {

// Reads a file as if it were loaded.
class LoadedFileReader final : public MemoryReader {
 public:
  LoadedFileReader(const HeldFile& file, const ImageHeaders& headers)
      : file_(file), headers_(headers) {}

  bool Read(Address from, std::span<uint8_t> to) const override {
    for (const Elf64_Phdr& header : headers_.program_headers) {
      const AddressRange segment{headers_.bias + header.p_vaddr, header.p_filesz};
      if (header.p_type == PT_LOAD && segment.Contains(from))
        return file_.Read(Address(header.p_offset) + (from - segment.start), to);
    }
    return false;
  }

 private:
  const HeldFile& file_;
  const ImageHeaders& headers_;
};

void AddSegments(const ImageHeaders& headers, LoadedImage& image) {
  for (const Elf64_Phdr& header : headers.program_headers) {
    const Address start = headers.bias + header.p_vaddr;
    if (header.p_type == PT_GNU_EH_FRAME) image.unwind_index = {start, header.p_filesz};
    if (header.p_type == PT_DYNAMIC) image.dynamic_section = {start, header.p_filesz};
    if (header.p_type != PT_LOAD) continue;
    if ((header.p_flags & PF_R) != 0) image.readable_segments.push_back({start, header.p_filesz});
    if ((header.p_flags & PF_X) == 0) continue;
    if (image.code.size == 0) image.code.start = start;
    image.code.size = start + header.p_memsz - image.code.start;
  }
}

void AddBuildId(const ImageHeaders& headers, const MemoryReader& memory, LoadedImage& image) {
  for (const Elf64_Phdr& header : headers.program_headers) {
    if (header.p_type != PT_NOTE || !image.build_id.empty()) continue;
    const AddressRange range{headers.bias + header.p_vaddr,
                             std::min<size_t>(header.p_filesz, kLargestNotes)};
    std::vector<uint8_t> notes(range.size);
    if (!IsReadablePart(image, range) || !memory.Read(range.start, notes)) continue;
    const std::span<const uint8_t> id = FindBuildId(notes, header.p_align);
    image.build_id.assign(id.begin(), id.end());
  }
}

}  // namespace

std::vector<ThreadId> ListThreadsIn(const std::string& directory) {
  std::vector<ThreadId> threads;
  std::error_code failed;
  for (std::filesystem::directory_iterator entry(directory + "/task", failed);
       !failed && entry != end(entry); entry.increment(failed))
    threads.push_back(ThreadId{std::stol(entry->path().filename())});
  return threads;
}

void ForEachMappingIn(const std::string& directory,
                      const std::function<bool(const MappedRange&)>& visit) {
  std::vector<char> line(2 * size_t{PATH_MAX});
  ForEachMappedRange((directory + "/maps").c_str(), line, visit);
}

LoadedImage DescribeImage(const ImageHeaders& headers, const MemoryReader& memory) {
  LoadedImage image{.bias = headers.bias};
  AddSegments(headers, image);
  AddBuildId(headers, memory, image);
  if (image.readable_segments.empty() || (!headers.is_vdso && !headers.is_loader)) return image;

  AddressRange& first = image.readable_segments.front();
  const auto elf = ReadValue<Elf64_Ehdr>(memory, first.start).value_or(Elf64_Ehdr());
  // The kernel maps the vDSO's whole file, whose section headers lie past the end of its segment.
  if (headers.is_vdso) first.size = elf.e_shoff + size_t{elf.e_shnum} * elf.e_shentsize;
  constexpr size_t kUpToItsLastCall = 64;
  if (headers.is_loader) image.loader_entry = {headers.bias + elf.e_entry, kUpToItsLastCall};
  return image;
}

std::vector<Elf64_Phdr> ReadProgramHeaders(const MemoryReader& memory, Address start) {
  const auto elf = ReadValue<Elf64_Ehdr>(memory, start);
  if (!elf || std::memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0 ||
      elf->e_phentsize != sizeof(Elf64_Phdr))
    return {};
  std::vector<Elf64_Phdr> headers(elf->e_phnum);
  const std::span bytes(reinterpret_cast<uint8_t*>(headers.data()),
                        headers.size() * sizeof(Elf64_Phdr));
  if (!memory.Read(start + elf->e_phoff, bytes)) headers.clear();
  return headers;
}

LoadedImage DescribeImageInFile(const ImageHeaders& headers, const HeldFile& file) {
  return DescribeImage(headers, LoadedFileReader(file, headers));
}

std::vector<uint8_t> BuildIdOf(const HeldFile& file) {
  for (const Elf64_Phdr& header : ReadProgramHeaders(file, Address())) {
    if (header.p_type != PT_NOTE) continue;
    const std::vector<uint8_t> notes =
        file.Copy(header.p_offset, std::min<size_t>(header.p_filesz, kLargestNotes));
    if (const auto id = FindBuildId(notes, header.p_align); !id.empty())
      return {id.begin(), id.end()};
  }
  return {};
}

bool IsReadablePart(const LoadedImage& image, AddressRange range) {
  return std::ranges::any_of(image.readable_segments, [range](AddressRange segment) {
    return segment.Contains(range.start) && range.size <= segment.end() - range.start;
  });
}

std::span<const uint8_t> FindBuildId(std::span<const uint8_t> notes, size_t alignment) {
  const size_t padding = alignment == 8 ? 7 : 3;
  ByteReader reader(notes);
  const auto read_padded = [&](uint32_t size) {
    const auto bytes = reader.Bytes(size);
    reader.Seek(std::min(notes.size(), (reader.position() + padding) & ~padding));
    return bytes;
  };
  while (!reader.at_end()) {
    const auto name_size = reader.Read<uint32_t>();
    const auto contents_size = reader.Read<uint32_t>();
    const auto type = reader.Read<uint32_t>();
    const auto name = read_padded(name_size);
    const auto contents = read_padded(contents_size);
    if (type == NT_GNU_BUILD_ID && std::ranges::equal(name, ELF_NOTE_GNU)) return contents;
  }
  return {};
}

}  // namespace vmp::internal
