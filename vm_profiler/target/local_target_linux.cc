#include <dlfcn.h>

#include <algorithm>

#include "vm_profiler/target/local_target.h"
#include "vm_profiler/target/mapped_files.h"
#include "vm_profiler/target/process_linux.h"

namespace vmp::internal {

ProcessId LocalTarget::id() const { return ThisProcessId(); }

std::string LocalTarget::ProgramName() const { return ThisProgramName(); }

std::vector<ThreadId> LocalTarget::ListThreads() const { return ListThreadsIn("/proc/self"); }

void LocalTarget::ForEachMapping(const std::function<bool(const MappedRange&)>& visit) const {
  ForEachMappingIn("/proc/self", visit);
}

bool LocalTarget::Read(Address from, std::span<uint8_t> to) const {
  return TryCopyMemory(from, to);
}

void LocalTarget::FindFile(LoadedImage& image) {
  if (image.path_to_open.empty()) {
    image.file = std::make_shared<const HeldFile>(
        HeldFile::CopyOf(CopyFromImage(image, image.readable_segments.at(0))));
    return;
  }
  // Most libraries are still at the path by which they were loaded, and that is quick to confirm.
  Result<HeldFile> at_path = HeldFile::Open(image.path_to_open);
  const bool has_same_id = at_path.ok() && BuildIdOf(at_path.value()) == image.build_id;
  std::optional<CodeMapping> mapping;
  if (!has_same_id || image.build_id.empty() || !image.path.starts_with('/') ||
      image.path == kThisProgram) {
    ForEachMapping([&](const MappedRange& mapped) {
      if (mapped.range.Contains(image.code.start) && mapped.path.starts_with('/')) {
        mapping = {mapped.range, mapped.file_offset, std::string(mapped.path), mapped.inode,
                   image.build_id};
      }
      return mapped.range.end() <= image.code.start;
    });
  }
  // The image may have been unloaded since it was listed, and the mapping be another's.
  if (mapping && CopyFromImage(image, {image.readable_segments.at(0).start, 1}).empty())
    mapping.reset();

  if (mapping) {
    image.file = FindMappedFile("/proc/self", *this, *mapping);
    if (!image.path.starts_with('/') || image.path == kThisProgram)
      image.path = mapping->PathOfLiveFile();
  } else if (image.path == kThisProgram) {
    image.path = program_invocation_name;
  }
  if (image.file != nullptr) return;
  const bool trusts_path = has_same_id && (!image.build_id.empty() || !mapping);
  image.file =
      std::make_shared<const HeldFile>(trusts_path ? std::move(at_path).value() : HeldFile());
}

// This cannot ask the loader, since its caller may hold a lock. So it copies first, and then checks
// that the image is still there.
std::vector<uint8_t> LocalTarget::CopyFromImage(const LoadedImage& image, AddressRange range) {
  if (!IsReadablePart(image, range)) return {};
  std::vector<uint8_t> copy(range.size);
  if (!Read(range.start, copy)) return {};
  const std::vector<Elf64_Phdr> headers =
      ReadProgramHeaders(*this, image.readable_segments.front().start);
  const LoadedImage now = DescribeImage({image.bias, headers}, *this);
  if (now.code != image.code || now.build_id != image.build_id) copy.clear();
  return copy;
}

// libgcc's list cannot be read safely, so a JIT's unwind data comes through RegisterEhFrame
// instead.
std::optional<RegisteredRule> LocalTarget::FindRegisteredRule(Address /*address*/) const {
  return std::nullopt;
}

std::shared_ptr<const HeldFile> LocalTarget::CopyVdso() {
  for (LoadedImage& image : ListImages().images) {
    if (image.path != kVdsoName) continue;
    FindFile(image);
    return image.file;
  }
  return nullptr;
}

std::optional<bool> LocalTarget::IsInLoadedImage([[maybe_unused]] Address address) {
#if __GLIBC_PREREQ(2, 35)
  dl_find_object found;
  return _dl_find_object(address.As<void>(), &found) == 0;
#else
  return std::nullopt;
#endif
}

}  // namespace vmp::internal
