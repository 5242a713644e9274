#include <algorithm>
#include <fstream>

#include "vm_profiler/target/process_linux.h"
#include "vm_profiler/target/remote_target.h"

namespace vmp::internal {
namespace {

// The headers are the target's word for how much there is to copy, so a copy needs a limit.
constexpr size_t kLargestCopy = size_t{256} << 20;

// Where the start of the file would be, if it were all mapped like this part.
Address FileStartOf(const CodeMapping& mapping) {
  return mapping.range.start - mapping.file_offset;
}

void Trim(CodeMapping& mapping, Address start, Address end) {
  mapping.file_offset += start - mapping.range.start;
  mapping.range = {start, end - start};
}

std::optional<Address> FindBias(std::span<const Elf64_Phdr> headers, const CodeMapping& mapping) {
  const AddressRange in_file{Address(mapping.file_offset), mapping.range.size};
  for (const Elf64_Phdr& header : headers) {
    if (header.p_type == PT_LOAD && (header.p_flags & PF_X) != 0 &&
        in_file.Overlaps({Address(header.p_offset), header.p_filesz}))
      return FileStartOf(mapping) + header.p_offset - header.p_vaddr;
  }
  return std::nullopt;
}

}  // namespace

RemoteTarget::RemoteTarget(ProcessId id, MappedFiles& files)
    : id_(id), live_thread_(id), files_(files), listing_scope_{.own_id = id} {}

std::string RemoteTarget::ProgramName() const {
  std::ifstream comm(DirectoryOf(id_) + "/comm");
  std::string name;
  std::getline(comm, name);
  return name;
}

std::vector<ThreadId> RemoteTarget::ListThreads() const { return ListThreadsIn(DirectoryOf(id_)); }

void RemoteTarget::ForEachMapping(const std::function<bool(const MappedRange&)>& visit) const {
  for (const auto& [start, mapping] : mappings_) {
    if (!visit({mapping.range, true, true, mapping.file_offset, mapping.inode, mapping.path}))
      return;
  }
}

bool RemoteTarget::Read(Address from, std::span<uint8_t> to) const {
  return TryCopyMemoryOf(live_thread_, from, to);
}

// Whether the two are parts of one load of one file.
bool RemoteTarget::KnownMapping::Continues(const CodeMapping& other) const {
  bool has_same_file = inode == other.inode && build_id == other.build_id;
  if (build_id.empty() != other.build_id.empty()) has_same_file = path == other.path;
  // With no build id, only the file can tell that it was rebuilt in place between two loads.
  return FileStartOf(*this) == FileStartOf(other) && has_same_file &&
         !(build_id.empty() && file != nullptr && file->WasWrittenTo());
}

void RemoteTarget::InheritMappings(const RemoteTarget& parent) {
  mappings_ = parent.mappings_;
  is_list_stale_ = true;
}

void RemoteTarget::AddMapping(CodeMapping mapping) {
  if (mapping.range.end() <= mapping.range.start) return;
  const bool has_file = mapping.path.starts_with('/') || mapping.path == kVdsoName;
  KnownMapping added{std::move(mapping)};
  auto next = mappings_.lower_bound(added.range.start);
  if (next != mappings_.begin() && std::prev(next)->second.range.end() >= added.range.start) --next;

  while (next != mappings_.end() && next->first <= added.range.end()) {
    const bool is_same_load = has_file && next->second.Continues(added);
    const AddressRange was = next->second.range;
    if (is_same_load && was.start <= added.range.start && added.range.end() <= was.end()) return;
    if (!is_same_load && !was.Overlaps(added.range)) {
      ++next;
      continue;
    }
    KnownMapping old{next->second, next->second.file};
    next = mappings_.erase(next);
    is_list_stale_ = true;
    if (is_same_load) {
      Trim(added, std::min(was.start, added.range.start), std::max(was.end(), added.range.end()));
      added.file = old.file;
      continue;
    }
    for (const auto& [start, end] :
         {std::pair(was.start, added.range.start), std::pair(added.range.end(), was.end())}) {
      if (start < end) Trim(mappings_.emplace(start, old).first->second, start, end);
    }
  }
  if (!has_file) return;
  // The file is opened at once, since a library may be deleted soon after it is loaded.
  if (added.file == nullptr) added.file = files_.Open(live_thread_, *this, added);
  mappings_.emplace(added.range.start, std::move(added));
  is_list_stale_ = true;
}

void RemoteTarget::ReadMappings() {
  ForEachMappingIn(DirectoryOf(live_thread_), [this](const MappedRange& mapped) {
    if (mapped.is_executable)
      AddMapping({mapped.range, mapped.file_offset, std::string(mapped.path), mapped.inode});
    return true;
  });
}

// A file's header is mapped by itself, some way before its code.
Address RemoteTarget::FindHeaderInMemory(const CodeMapping& mapping) const {
  Address header;
  ForEachMappingIn(DirectoryOf(live_thread_), [&](const MappedRange& mapped) {
    if (mapped.range.start > mapping.range.start) return false;
    if (mapped.file_offset == 0 && mapped.path.starts_with(mapping.path))
      header = mapped.range.start;
    return true;
  });
  return header;
}

std::optional<LoadedImage> RemoteTarget::Describe(const KnownMapping& mapping) const {
  const std::vector<Elf64_Phdr> program_headers =
      mapping.file != nullptr ? ReadProgramHeaders(*mapping.file, Address())
                              : ReadProgramHeaders(*this, FindHeaderInMemory(mapping));
  const std::optional<Address> bias = FindBias(program_headers, mapping);
  if (!bias) return std::nullopt;
  const std::string_view path = mapping.PathOfLiveFile();

  const bool is_vdso = path == kVdsoName;
  const bool is_loader = path.substr(path.rfind('/') + 1).starts_with("ld-");
  const ImageHeaders headers{*bias, program_headers, is_vdso, is_loader};
  LoadedImage image = mapping.file != nullptr ? DescribeImageInFile(headers, *mapping.file)
                                              : DescribeImage(headers, *this);
  // V8 maps a part of its own code a second time, amid its generated code.
  const Address start = std::max(image.code.start, mapping.range.start);
  const Address end = std::min(image.code.end(), mapping.range.end());
  if (end <= start) return std::nullopt;
  image.code = {start, end - start};
  image.path = path;
  if (!is_vdso) image.path_to_open = path;
  image.file = mapping.file != nullptr ? mapping.file : std::make_shared<const HeldFile>();
  return image;
}

const ImageList& RemoteTarget::UpToDateList() {
  if (!std::exchange(is_list_stale_, false)) return list_;
  std::vector<LoadedImage> images;
  for (auto& [start, mapping] : mappings_) {
    if (!std::exchange(mapping.is_described, true)) mapping.image = Describe(mapping);
    if (mapping.image) images.push_back(*mapping.image);
  }
  // Both lists are in order of address.
  const auto start_of = [](const LoadedImage& image) { return image.code.start; };
  const auto kept = static_cast<size_t>(std::ranges::count_if(images, [&](const LoadedImage& now) {
    const auto before = std::ranges::lower_bound(list_.images, now.code.start, {}, start_of);
    return before != list_.images.end() && before->IsSameLoad(now) &&
           (!now.build_id.empty() || now.file->fingerprint() == before->file->fingerprint());
  }));
  list_.counts.loads += images.size() - kept;
  list_.counts.unloads += list_.images.size() - kept;
  list_.listed_at = MonotonicTime();
  list_.images = std::move(images);
  return list_;
}

std::vector<uint8_t> RemoteTarget::CopyFromImage(const LoadedImage& image, AddressRange range) {
  if (range.size > kLargestCopy || !IsReadablePart(image, range)) return {};
  std::vector<uint8_t> copy(range.size);
  if (!Read(range.start, copy)) copy.clear();
  return copy;
}

}  // namespace vmp::internal
