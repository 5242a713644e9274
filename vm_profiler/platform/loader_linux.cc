#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <filesystem>

#include "codemap/eh_frame/dwarf_opcodes.h"
#include "codemap/eh_frame/records.h"
#include "vm_profiler/platform/loader.h"

// A weak reference finds a runtime that is linked statically too, and unlike dlsym takes no lock.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
[[gnu::weak]] void __asan_init();
[[gnu::weak]] void __hwasan_init();
[[gnu::weak]] void __lsan_init();
[[gnu::weak]] void __msan_init();
[[gnu::weak]] void __tsan_init();
[[gnu::weak]] void heaptrack_malloc(void*, size_t);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace vmp::internal {
namespace {

constexpr const char* kThisProgram = "/proc/self/exe";

class ImageReader {
 public:
  explicit ImageReader(const dl_phdr_info& info)
      : bias_(info.dlpi_addr), headers_(info.dlpi_phdr, info.dlpi_phnum) {}

  LoadedImage Read() const {
    LoadedImage image{.bias = bias_};
    for (const Elf64_Phdr& header : headers_) {
      const Address start = bias_ + header.p_vaddr;
      if (header.p_type == PT_LOAD && header.p_offset == 0) {
        image.first_segment = RestOfSegment(start);
      }
      if (header.p_type == PT_LOAD && (header.p_flags & PF_X) != 0) {
        if (image.code.size == 0) image.code.start = start;
        image.code.size = start + header.p_memsz - image.code.start;
      }
      if (header.p_type == PT_NOTE && image.build_id.empty()) {
        const auto notes = RestOfSegment(start);
        image.build_id =
            FindBuildId(notes.first(std::min(notes.size(), header.p_filesz)), header.p_align);
      }
      if (header.p_type == PT_GNU_EH_FRAME) image.eh_frame = FindEhFrame(start);
    }
    return image;
  }

 private:
  std::span<const uint8_t> RestOfSegment(Address from) const {
    for (const Elf64_Phdr& header : headers_) {
      const AddressRange segment{bias_ + header.p_vaddr, header.p_filesz};
      if (header.p_type == PT_LOAD && (header.p_flags & PF_R) != 0 && segment.Contains(from)) {
        return {from.As<const uint8_t>(), segment.end() - from};
      }
    }
    return {};
  }

  // The section's size is not loaded, and not every section has a terminator. It ends with the last
  // function that the index in .eh_frame_hdr lists.
  std::span<const uint8_t> FindEhFrame(Address index_start) const {
    ByteReader index(RestOfSegment(index_start), index_start);
    const auto version = index.Read<uint8_t>();
    const auto pointer_encoding = index.Read<uint8_t>();
    const auto count_encoding = index.Read<uint8_t>();
    const auto table_encoding = index.Read<uint8_t>();
    const Address start = ReadEncodedPointer(index, pointer_encoding);
    if (index.failed() || version != 1) return {};
    const std::span<const uint8_t> rest = RestOfSegment(start);
    if (table_encoding != (dw_eh_pe::kDatarel | dw_eh_pe::kSdata4)) return rest;

    Address last_fde = start;
    for (uintptr_t left = ReadEncodedPointer(index, count_encoding).value();
         left > 0 && !index.failed(); --left) {
      index.Read<int32_t>();  // The function's address.
      last_fde = std::max(last_fde, index_start + index.Read<int32_t>());
    }
    ByteReader section(rest);
    section.Seek(last_fde - start);
    section.Bytes(section.Read<uint32_t>());
    return index.failed() || section.failed() ? rest : rest.first(section.position());
  }

  Address bias_;
  std::span<const Elf64_Phdr> headers_;
};

template <typename Visitor>
void IterateImages(Visitor visit) {
  dl_iterate_phdr([](dl_phdr_info* info, size_t,
                     void* visitor) { return (*static_cast<Visitor*>(visitor))(*info) ? 0 : 1; },
                  &visit);
}

}  // namespace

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

LoaderCounts CountLoads() {
  LoaderCounts counts;
  IterateImages([&counts](const dl_phdr_info& info) {
    counts = {info.dlpi_adds, info.dlpi_subs};
    return false;
  });
  return counts;
}

LoaderCounts ForEachLoadedImage(const std::function<void(const LoadedImage&)>& visit) {
  std::error_code ignored;
  const std::string program = std::filesystem::read_symlink(kThisProgram, ignored);
  LoaderCounts counts;
  IterateImages([&](const dl_phdr_info& info) {
    counts = {info.dlpi_adds, info.dlpi_subs};
    LoadedImage image = ImageReader(info).Read();
    image.path = image.path_to_open = info.dlpi_name;
    if (Address::Of(image.first_segment.data()) == Address(getauxval(AT_SYSINFO_EHDR))) {
      image.path = "[vdso]";
      image.path_to_open = {};
      // The kernel maps the whole file, and its section headers lie past the segment's end.
      const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image.first_segment.data());
      const size_t file_size = header.e_shoff + size_t{header.e_shnum} * header.e_shentsize;
      image.first_segment = {image.first_segment.data(), file_size};
    } else if (image.path.empty()) {
      image.path = program.empty() ? program_invocation_name : program.c_str();
      image.path_to_open = kThisProgram;
    }
    if (image.bias == Address(getauxval(AT_BASE)) && image.bias != Address() &&
        !image.first_segment.empty()) {
      constexpr size_t kUpToItsLastCall = 64;
      image.loader_entry = {
          image.bias + reinterpret_cast<const Elf64_Ehdr*>(image.first_segment.data())->e_entry,
          kUpToItsLastCall};
    }
    if (image.code.size > 0) visit(image);
    return true;
  });
  return counts;
}

std::string_view FindMallocTracker() {
  // The compiler knows its own sanitizer's function, and would warn that it cannot be null.
  const auto exists = [](auto* function) { return function != nullptr; };
  if (exists(__asan_init)) return "AddressSanitizer";
  if (exists(__hwasan_init)) return "HWAddressSanitizer";
  if (exists(__lsan_init)) return "LeakSanitizer";
  if (exists(__msan_init)) return "MemorySanitizer";
  if (exists(__tsan_init)) return "ThreadSanitizer";
  if (exists(heaptrack_malloc)) return "heaptrack";
  return {};
}

bool IsInLoadedImage([[maybe_unused]] Address address) {
#if __GLIBC_PREREQ(2, 35)
  dl_find_object found;
  return _dl_find_object(address.As<void>(), &found) == 0;
#else
  return false;
#endif
}

}  // namespace vmp::internal
