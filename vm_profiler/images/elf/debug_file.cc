#include "vm_profiler/images/elf/debug_file.h"

#include <algorithm>
#include <boost/crc.hpp>
#include <filesystem>

#include "codemap/eh_frame/byte_reader.h"
#include "vm_profiler/target/process_linux.h"

namespace vmp::internal {
namespace {

namespace fs = std::filesystem;

const char* const kDebugRoot = "/usr/lib/debug";

// Such as "ab/cdef.debug".
std::string FileNameFor(std::span<const uint8_t> build_id) {
  std::string digits;
  for (const uint8_t byte : build_id) digits += ToHex(0x100 + byte).substr(3);
  return digits.insert(2, "/") + ".debug";
}

// A debug file's program headers may be those of the image, and lead nowhere.
std::vector<uint8_t> BuildIdInSectionsOf(const HeldFile& file) {
  const ElfSections sections(file);
  for (const Elf64_Shdr& section : sections.all()) {
    if (section.sh_type != SHT_NOTE) continue;
    const std::vector<uint8_t> notes = sections.Copy(&section);
    if (const auto id = FindBuildId(notes, section.sh_addralign); !id.empty())
      return {id.begin(), id.end()};
  }
  return {};
}

uint32_t ChecksumOf(const HeldFile& file) {
  constexpr size_t kBlockSize = size_t{1} << 20;
  boost::crc_32_type crc;
  for (size_t at = 0; at < file.size(); at += kBlockSize) {
    const std::vector<uint8_t> block = file.Copy(at, std::min(kBlockSize, file.size() - at));
    crc.process_bytes(block.data(), block.size());
  }
  return crc.checksum();
}

}  // namespace

DebugFile FindDebugFile(const LoadedImage& image, std::span<const uint8_t> debug_link,
                        std::string_view needed_section) {
  std::vector<fs::path> candidates;
  if (!image.build_id.empty())
    candidates.push_back(fs::path(kDebugRoot) / ".build-id" / FileNameFor(image.build_id));

  // A link is a file's name, padding to four bytes, and that file's checksum.
  ByteReader link(debug_link);
  const std::string_view name = link.Text();
  link.Seek((link.position() + 3) / 4 * 4);
  const auto checksum = link.Read<uint32_t>();
  if (!link.failed()) {
    std::error_code ignored;
    const fs::path own = fs::weakly_canonical(image.path, ignored);
    const fs::path directory = own.parent_path();
    for (const fs::path& place :
         {directory, directory / ".debug", kDebugRoot / directory.relative_path()}) {
      if (place / name != own) candidates.push_back(place / name);
    }
  }

  DebugFile mismatch;
  for (const fs::path& path : candidates) {
    Result<HeldFile> file = HeldFile::Open(path);
    if (!file.ok()) continue;
    if (!needed_section.empty() && ElfSections(file.value()).FindDebug(needed_section) == nullptr)
      continue;
    const bool matches = image.build_id.empty()
                             ? ChecksumOf(file.value()) == checksum
                             : BuildIdInSectionsOf(file.value()) == image.build_id;
    if (matches) return {path, std::move(file).value()};
    mismatch.path = path;
  }
  return mismatch;
}

}  // namespace vmp::internal
