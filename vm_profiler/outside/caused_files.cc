#include "vm_profiler/outside/caused_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <random>

#include "codemap/address.h"

namespace vmp::internal {

CausedFiles::CausedFiles() {
  std::random_device random;
  directory_ = "/tmp/vmp-listings-" + ToHex(std::uniform_int_distribution<uint64_t>()(random));
}

void CausedFiles::AddListingsOf(const ListingScope& process, const Runtime& runtime, bool runs_on) {
  // A process with another root has another /tmp, which goes when its container does.
  if (process.root.empty()) {
    processes_.emplace_back(process, runs_on ? nanoseconds::max()
                                             : std::chrono::system_clock::now().time_since_epoch());
  }
  runtimes_.insert(&runtime);
}

std::vector<std::string> CausedFiles::Explain() const {
  std::vector<std::string> lines;
  for (const Runtime* runtime : runtimes_) {
    std::string& line = lines.emplace_back(runtime->name);
    line += " was made to list its code, with";
    for (const auto& [name, value, separator] : runtime->variables) {
      if (value != nullptr) line.append(" ").append(name).append("=").append(value);
    }
    for (const char* argument : runtime->arguments) {
      if (argument != nullptr) line.append(" ").append(argument);
    }
    line += ". --no-jit-switches leaves it alone";
  }
  return lines;
}

// A file that is another user's, or is not from the time of the process, was not written by it.
CausedFiles::~CausedFiles() {
  for (const auto& [process, ended_at] : processes_) {
    const std::string id = std::to_string(Raw(process.own_id));
    for (const std::string& name :
         {"perf-" + id + ".map", "perfinfo-" + id + ".map", "jit-" + id + ".dump"}) {
      const std::string path = "/tmp/" + name;
      struct stat status{};
      if (lstat(path.c_str(), &status) == 0 && process.MayHaveWritten(status) &&
          std::chrono::seconds(status.st_mtim.tv_sec) <= ended_at)
        unlink(path.c_str());
    }
  }
  std::error_code ignored;
  if (struct stat status{}; lstat(directory_.c_str(), &status) == 0 && status.st_uid == geteuid())
    std::filesystem::remove_all(directory_, ignored);
}

}  // namespace vmp::internal
