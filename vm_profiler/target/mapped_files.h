#pragma once

#include <map>
#include <set>

#include "vm_profiler/target/target.h"

namespace vmp::internal {

// An executable mapping.
struct CodeMapping {
  // The kernel adds a suffix to the path of a file that has been deleted or replaced.
  std::string_view PathOfLiveFile() const {
    constexpr std::string_view kSuffix = " (deleted)";
    return std::string_view(path).substr(
        0, path.size() - (path.ends_with(kSuffix) ? kSuffix.size() : 0));
  }

  AddressRange range;
  uint64_t file_offset = 0;
  std::string path;
  // The system gives one of these two, to tell the file by.
  uint64_t inode = 0;
  std::vector<uint8_t> build_id;
};

// Finds the file behind a mapping. Its path alone will not do: that may be in another mount
// namespace, or name another build by now. `directory` is the process's own in /proc. Returns null
// if the file is not to be had.
std::shared_ptr<const HeldFile> FindMappedFile(const std::string& directory,
                                               const MemoryReader& process,
                                               const CodeMapping& mapping);

// Finds the ELF files behind other processes' mappings, and shares them between the processes. One
// thread at a time.
class MappedFiles {
 public:
  // Returns null if the file is not to be had, or is not ELF.
  std::shared_ptr<const HeldFile> Open(ProcessId id, const MemoryReader& process,
                                       const CodeMapping& mapping);
  // As in Target.
  std::shared_ptr<const Image>* FirstImageOf(const HeldFile& file) {
    const auto found = first_images_.find(&file);
    return found != first_images_.end() ? &found->second : nullptr;
  }

 private:
  std::shared_ptr<const HeldFile> Vdso();

  std::map<std::pair<std::string, std::vector<uint8_t>>, std::shared_ptr<const HeldFile>>
      by_path_and_build_id_;
  // It has an entry for each of those files, and for no other.
  std::map<const HeldFile*, std::shared_ptr<const Image>> first_images_;
  // A JIT may map the same file of its own over and over.
  std::set<std::pair<std::string, uint64_t>> not_elf_;
  std::shared_ptr<const HeldFile> vdso_;
};

}  // namespace vmp::internal
