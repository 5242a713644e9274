// The commands are run by a process that is no child of `vmp`. As children they would be taken for
// the program's orphans. This way they also get every saved file even if `vmp` is killed.
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <climits>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <filesystem>
#include <mutex>
#include <thread>

#include "vm_profiler/cli/descriptors.h"
#include "vm_profiler/cli/save_hook.h"
#include "vm_profiler/cli/say.h"
#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/os/mapping.h"

namespace vmp::cli {
namespace {

using internal::FileDescriptor;

// The file is the shell's $1, and so is never read as its text.
Result<std::string> WithFile(std::string command) {
  for (const char* mention : {"$1", "${1", "$@"}) {
    if (command.find(mention) != std::string::npos) return command;
  }
  command.erase(command.find_last_not_of(" \t\n") + 1);
  // The file would be run as a program, or be part of a comment.
  if (std::string_view(";&|").find(command.back()) != std::string_view::npos ||
      command.find(" #") != std::string::npos)
    return InvalidArgument(
        R"(the file cannot follow that command of --on-save. Put "$1" where it goes)");
  return command + R"( "$1")";
}

void RunCommand(std::string command, std::string path) {
  std::string shell = "sh";
  std::string flag = "-c";
  const std::array<char*, 6> arguments = {shell.data(), flag.data(), command.data(), shell.data(),
                                          path.data()};
  pid_t child = 0;
  int status = 0;
  std::string failure;
  if (const int error =
          posix_spawn(&child, "/bin/sh", nullptr, nullptr, arguments.data(), environ)) {
    failure = "could not be run (" + std::generic_category().message(error) + ')';
  } else if (waitpid(child, &status, 0) == child && WIFSIGNALED(status)) {
    failure = "was ended by signal " + std::to_string(WTERMSIG(status));
  } else if (WEXITSTATUS(status) != 0) {
    failure = "exited with " + std::to_string(WEXITSTATUS(status));
  }
  if (!failure.empty())
    Say("the command of --on-save " + failure + " for " + path + ", which is kept");
}

// A thread takes the paths in as they come, so that a slow command cannot fill the socket.
[[noreturn]] void Serve(int socket, const std::string& command) {
  setsid();  // Ctrl-C is for the program, and the last window is saved after it.
  signal(SIGCHLD, SIG_DFL);
  for (const int descriptor : ListOpenDescriptors()) {
    if (descriptor != socket && descriptor != STDERR_FILENO) close(descriptor);
  }
  // Standard output is the program's, and may be a pipe to another.
  if (open("/dev/null", O_RDONLY) == STDIN_FILENO) dup2(STDERR_FILENO, STDOUT_FILENO);

  std::mutex mutex;
  std::condition_variable has_news;
  std::deque<std::string> paths;  // An empty one is the last.
  const std::jthread reader([&] {
    for (ssize_t size = 1; size > 0;) {
      std::string path(PATH_MAX, '\0');
      size = recv(socket, path.data(), path.size(), 0);
      const std::lock_guard lock(mutex);
      paths.push_back(path.substr(0, static_cast<size_t>(std::max<ssize_t>(size, 0))));
      has_news.notify_one();
    }
  });
  for (;;) {
    std::unique_lock lock(mutex);
    has_news.wait(lock, [&paths] { return !paths.empty(); });
    std::string path = std::move(paths.front());
    paths.pop_front();
    lock.unlock();
    if (path.empty()) _exit(0);
    RunCommand(command, std::move(path));
  }
}

class DetachedHook final : public SaveHook {
 public:
  explicit DetachedHook(FileDescriptor socket) : socket_(std::move(socket)) {}
  DetachedHook(const DetachedHook&) = delete;
  DetachedHook& operator=(const DetachedHook&) = delete;

  ~DetachedHook() override {
    constexpr int kPatienceMs = 10'000;
    shutdown(socket_.number(), SHUT_WR);
    pollfd closed{socket_.number(), POLLIN};
    if (poll(&closed, 1, kPatienceMs) == 0)
      Say("the command of --on-save has not finished. It goes on, and gets the files that are "
          "left");
  }

  // An absolute path cannot be taken for an option.
  void Add(const std::string& path) override {
    const std::string whole = std::filesystem::absolute(path);
    if (send(socket_.number(), whole.data(), whole.size(), MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
      Say(internal::SystemError("cannot hand " + path + " to the command of --on-save").message);
  }

 private:
  const FileDescriptor socket_;
};

}  // namespace

Result<std::shared_ptr<SaveHook>> SaveHook::Start(const std::string& command) {
  const Result<std::string> whole = WithFile(command);
  if (!whole.ok()) return whole.error();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return internal::SystemError("cannot prepare for --on-save");
  FileDescriptor ours(ends[0]);
  const FileDescriptor theirs(ends[1]);
  const pid_t go_between = fork();
  if (go_between == 0) {
    if (fork() == 0) Serve(theirs.number(), whole.value());
    _exit(0);
  }
  if (go_between < 0) return internal::SystemError("cannot prepare for --on-save");
  waitpid(go_between, nullptr, 0);
  return std::shared_ptr<SaveHook>(std::make_shared<DetachedHook>(std::move(ours)));
}

}  // namespace vmp::cli
