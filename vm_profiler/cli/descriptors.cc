#include "vm_profiler/cli/descriptors.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace vmp::cli {

std::vector<int> ListOpenDescriptors() {
  std::vector<int> all;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unreadable))
    all.push_back(std::stoi(entry.path().filename()));
  // The listing had a descriptor of its own.
  std::erase_if(all, [](int descriptor) { return fcntl(descriptor, F_GETFD) < 0; });
  return all;
}

InheritedDescriptors::InheritedDescriptors() {
  std::erase_if(beyond_standard_, [](int descriptor) { return descriptor <= STDERR_FILENO; });
  do {
    nothing_ = open("/dev/null", O_RDWR | O_CLOEXEC);
  } while (nothing_ >= 0 && nothing_ <= STDERR_FILENO);
}

void InheritedDescriptors::Close(std::span<const std::string> paths_in_use) {
  const auto is_in_use = [paths_in_use](int descriptor) {
    return std::ranges::any_of(paths_in_use, [descriptor](const std::string& path) {
      struct stat named{};
      struct stat held{};
      return stat(path.c_str(), &named) == 0 && fstat(descriptor, &held) == 0 &&
             named.st_dev == held.st_dev && named.st_ino == held.st_ino;
    });
  };
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO}) {
    if (!is_in_use(descriptor)) dup2(nothing_, descriptor);
  }
  for (const int descriptor : beyond_standard_) {
    if (!is_in_use(descriptor)) close(descriptor);
  }
}

}  // namespace vmp::cli
