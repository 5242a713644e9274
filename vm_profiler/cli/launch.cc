#include "vm_profiler/cli/launch.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <filesystem>

#include "vm_profiler/cli/program_check.h"
#include "vm_profiler/cli/say.h"
#include "vm_profiler/os/mapping.h"

namespace vmp::cli {
namespace {

namespace fs = std::filesystem;
using internal::FileDescriptor;

Result<std::string> FindAgent(const RecordOptions& options) {
  const char* name =
      options.plan.allocation_interval != 0 ? "libvmp_agent_malloc.so" : "libvmp_agent.so";
  std::error_code ignored;
  const fs::path library = fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() /
                           "lib" / (options.bursts ? "libvmp_preload.so" : name);
  if (access(library.c_str(), R_OK) != 0)
    return internal::SystemError("cannot read " + library.string());
  if (library.string().find_first_of(" :") == std::string::npos) return library.string();
  // The loader splits LD_PRELOAD at spaces and colons, and has no escapes. Refer to the directory
  // through a descriptor instead.
  const int directory = open(library.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  return (fs::path("/proc") / std::to_string(getpid()) / "fd" / std::to_string(directory) /
          library.filename())
      .string();
}

void AddAgentToEnvironment(const RecordOptions& options, const std::string& program,
                           std::string preload, const std::string& channel_path) {
  if (options.plan.sets_jit_switches && !options.bursts) {
    const fs::path collector = fs::path(preload).parent_path() / "vm_profiler/jit_profiling.so";
    setenv("INTEL_JIT_PROFILER64", collector.c_str(), /*replace=*/0);
  }
  // To see allocations, the hooks must come before any allocator that is preloaded.
  if (const char* others = std::getenv("LD_PRELOAD")) {
    preload =
        options.plan.allocation_interval != 0 ? preload + ':' + others : others + (':' + preload);
  }
  // AddressSanitizer refuses to start if another library is loaded before its runtime. Our hooks
  // forward to it, so that check can be turned off.
  const char* asan_options = std::getenv("ASAN_OPTIONS");
  if (asan_options != nullptr || NeedsLibrary(program, "libasan.") ||
      NeedsLibrary(program, "libclang_rt.asan")) {
    const std::string lenient =
        std::string("verify_asan_link_order=0:") + (asan_options != nullptr ? asan_options : "");
    setenv("ASAN_OPTIONS", lenient.c_str(), 1);
  }
  setenv("LD_PRELOAD", preload.c_str(), 1);
  setenv(internal::kChannelVariable, channel_path.c_str(), 1);
}

[[noreturn]] void Exec(const std::string& program, const std::vector<std::string>& command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(program.c_str(), words.data());
  Say(internal::SystemError("cannot run " + program).message);
  _exit(kExitCannotRun);
}

}  // namespace

Result<Launch> Launch::Prepare(const RecordOptions& options, const std::string& program,
                               const std::string& channel_path, const InheritedSignals& signals) {
  const Result<std::string> agent = channel_path.empty() ? std::string() : FindAgent(options);
  if (!agent.ok()) return agent.error();
  // A daemon's parent exits at once. Becoming its parent lets us find it, read it where only an
  // ancestor may, and tell when the last of the program has ended.
  if (!options.bursts) prctl(PR_SET_CHILD_SUBREAPER, 1);

  std::array<int, 2> ends{-1, -1};
  const bool has_socket = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0;
  FileDescriptor ours(ends[0]);
  const FileDescriptor childs(ends[1]);
  const pid_t child = has_socket ? fork() : -1;
  if (child < 0) return internal::SystemError("cannot start a process");
  if (child > 0) return Launch(child, std::move(ours));

  ours = {};
  if (!agent->empty()) AddAgentToEnvironment(options, program, agent.value(), channel_path);
  if (char go = 0; read(childs.number(), &go, 1) != 1) _exit(kExitOwnFailure);
  signal(SIGCHLD, signals.child_action);
  sigprocmask(SIG_SETMASK, &signals.mask, nullptr);
  Exec(program, options.command);
}

void Launch::Release() {
  char byte = 0;
  if (write(socket_.number(), &byte, 1) != 1) return;
  // The child's end closes as it calls exec.
  while (read(socket_.number(), &byte, 1) < 0 && errno == EINTR) {
  }
}

int EndAs(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  const int fatal = WTERMSIG(wait_status);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  signal(fatal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, fatal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(fatal);
  return 128 + fatal;
}

}  // namespace vmp::cli
