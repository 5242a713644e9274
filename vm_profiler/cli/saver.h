#pragma once

#include <future>
#include <set>

#include "vm_profiler/cli/record.h"
#include "vm_profiler/profile/profile_merger.h"

namespace vmp::cli {

// Names a page after the program if no output was given, checks that each output can be written,
// and starts the hook of --on-save. Call it before any thread is started.
Status PrepareToSave(const std::string& program, RecordOptions& options);

// Names the code in each window's profiles, and writes the files and the summary. That can take
// seconds, so it is done on another thread while sampling goes on.
class Saver {
 public:
  explicit Saver(const RecordOptions& options) : options_(options) {}
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;
  ~Saver() { Wait(); }

  // `processes` is as Recorder gives it. The problems are printed after the files are written.
  void Save(std::vector<Profile> processes, bool is_last, std::vector<std::string> problems = {});
  void Wait();

 private:
  void SaveWindow(std::vector<Profile> processes, bool is_last);
  void SayNewWarnings(const Profile& profile);
  void SaveFile(const Profile& profile, const std::string& output, bool is_side_file) const;

  const RecordOptions& options_;
  std::future<void> last_;
  // Only one window's thread at a time uses these.
  internal::Symbolizers symbolizers_;
  size_t window_number_ = 0;
  std::set<std::string> warnings_said_;
};

}  // namespace vmp::cli
