// There is no shell here. The command is split into words, and the file is one more.
#include <CLI/CLI.hpp>
#include <future>

#include "vm_profiler/cli/launch_windows.h"
#include "vm_profiler/cli/save_hook.h"
#include "vm_profiler/cli/say.h"
#include "vm_profiler/os/files.h"

namespace vmp::cli {
namespace {

void RunCommand(const std::vector<std::string>& words) {
  Result<SuspendedProgram> program = SuspendedProgram::Create(words);
  std::string failure;
  if (program.ok()) {
    program->Release();
    if (const int code = program->Wait()) failure = "exited with " + std::to_string(code);
  } else {
    failure = "could not be run (" + program.error().message + ')';
  }
  if (!failure.empty())
    Say("the command of --on-save " + failure + " for " + words.back() + ", which is kept");
}

class QueuedHook final : public SaveHook {
 public:
  explicit QueuedHook(std::vector<std::string> words) : words_(std::move(words)) {}

  void Add(const std::string& path) override {
    std::vector<std::string> words = words_;
    words.push_back(internal::ToUtf8(std::filesystem::absolute(internal::PathFromUtf8(path))));
    last_ = std::async(std::launch::async, [previous = std::move(last_), words]() mutable {
      if (previous.valid()) previous.get();
      RunCommand(words);
    });
  }

 private:
  const std::vector<std::string> words_;
  std::future<void> last_;  // Its destructor waits.
};

}  // namespace

Result<std::shared_ptr<SaveHook>> SaveHook::Start(const std::string& command) {
  return std::shared_ptr<SaveHook>(std::make_shared<QueuedHook>(CLI::detail::split_up(command)));
}

}  // namespace vmp::cli
