#include <algorithm>
#include <filesystem>

#include "vm_profiler/target/local_target.h"
#include "vm_profiler/target/mapped_files.h"
#include "vm_profiler/target/process_linux.h"

namespace vmp::internal {
namespace {

// An overlay file system may report one inode number for a mapping, and another for its file.
bool HasTheMappedCode(const HeldFile& file, const MemoryReader& process,
                      const CodeMapping& mapping) {
  constexpr size_t kMostCompared = size_t{64} << 10;
  if (mapping.file_offset >= file.size()) return false;
  std::vector<uint8_t> code(
      std::min({file.size() - mapping.file_offset, mapping.range.size, kMostCompared}));
  return process.Read(mapping.range.start, code) &&
         code == file.Copy(mapping.file_offset, code.size());
}

// A file that has no name any more, such as a memfd, may still be open in the process.
std::string FindOpenFile(const std::string& directory, const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code failed;
  for (fs::directory_iterator entry(directory + "/fd", failed); !failed && entry != end(entry);
       entry.increment(failed)) {
    std::error_code closed;
    if (fs::read_symlink(entry->path(), closed) == path) return entry->path();
  }
  return {};
}

}  // namespace

std::shared_ptr<const HeldFile> FindMappedFile(const std::string& directory,
                                               const MemoryReader& process,
                                               const CodeMapping& mapping) {
  const std::string map_file = directory + "/map_files/" +
                               ToHex(mapping.range.start.value()).substr(2) + '-' +
                               ToHex(mapping.range.end().value()).substr(2);
  const bool is_deleted = mapping.PathOfLiveFile() != mapping.path;
  // Only root may open what is in map_files.
  for (const std::string& path :
       {mapping.path, directory + "/root" + mapping.path, map_file, directory + "/exe",
        is_deleted ? FindOpenFile(directory, mapping.path) : ""}) {
    Result<HeldFile> file = HeldFile::Open(path);
    if (!file.ok()) continue;
    const bool is_the_one =
        mapping.build_id.empty()
            ? file->inode() == mapping.inode || HasTheMappedCode(file.value(), process, mapping)
            : BuildIdOf(file.value()) == mapping.build_id;
    if (is_the_one) return std::make_shared<const HeldFile>(std::move(file).value());
  }
  return nullptr;
}

std::shared_ptr<const HeldFile> MappedFiles::Open(ProcessId id, const MemoryReader& process,
                                                  const CodeMapping& mapping) {
  if (mapping.path == kVdsoName) return Vdso();
  if (!mapping.path.starts_with('/') || not_elf_.contains({mapping.path, mapping.inode}))
    return nullptr;
  const auto known = by_path_and_build_id_.find({mapping.path, mapping.build_id});
  if (known != by_path_and_build_id_.end() && known->second->IsIntact()) return known->second;

  std::shared_ptr<const HeldFile> file = FindMappedFile(DirectoryOf(id), process, mapping);
  if (file == nullptr) return nullptr;
  if (ReadProgramHeaders(*file, Address()).empty()) {
    not_elf_.emplace(mapping.path, mapping.inode);
    return nullptr;
  }
  if (mapping.build_id.empty()) return file;
  std::shared_ptr<const HeldFile>& shared = by_path_and_build_id_[{mapping.path, mapping.build_id}];
  first_images_.erase(shared.get());
  first_images_.try_emplace(file.get());
  return shared = file;
}

// Every process has the same vDSO, and ours can be read even when the other has ended.
std::shared_ptr<const HeldFile> MappedFiles::Vdso() {
  if (vdso_ == nullptr) vdso_ = LocalTarget().CopyVdso();
  return vdso_;
}

}  // namespace vmp::internal
