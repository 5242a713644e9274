#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "vm_profiler/cli/channel.h"
#include "vm_profiler/profile/profile_merger.h"

namespace vmp::cli {

// Prints a line to standard error, after "vmp: ".
void Say(const std::string& message);

// Gathers what the agents send, by process, and writes it out.
class Recorder {
 public:
  Recorder(std::vector<std::string> outputs, Profile::Metric metric, bool numbers_windows)
      : outputs_(std::move(outputs)), metric_(metric), numbers_windows_(numbers_windows) {}

  // The process whose files get no id in their names.
  void set_program(int64_t process) {
    program_ = process;
    processes_.try_emplace(process);
  }
  // Says so, once, if the file has a profiler of its own.
  void NoteFile(const std::string& path, std::span<const uint8_t> file);

  void Add(MessageKind kind, Profile message);
  // Both begin the next window. The first returns each process's profile, with the program's last.
  // The second writes their files.
  std::vector<Profile> TakeWindow(bool is_last);
  void EndWindow(bool is_last);

 private:
  struct Process {
    internal::ProfileMerger window;
    bool left_by_exec = false;  // Until it is heard from again.
    std::map<ThreadId, std::string> thread_names;
    std::map<std::string, std::shared_ptr<const std::string>> sources;  // Each is sent only once.
  };

  void Save(const Profile& profile, const std::string& output) const;

  std::vector<std::string> outputs_;
  Profile::Metric metric_;
  bool numbers_windows_;
  int64_t program_ = 0;
  size_t window_number_ = 1;
  std::map<int64_t, Process> processes_;
  // Opened when first mentioned, since a library may be deleted soon after it is loaded.
  std::map<std::pair<std::string, std::vector<uint8_t>>, std::shared_ptr<const internal::Mapping>>
      files_;
  std::set<std::string> files_with_own_profiler_;
  internal::Symbolizers symbolizers_;
};

}  // namespace vmp::cli
