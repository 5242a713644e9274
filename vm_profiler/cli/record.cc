#include "vm_profiler/cli/record.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <utility>

#include "vm_profiler/cli/channel.h"
#include "vm_profiler/cli/program_check.h"
#include "vm_profiler/cli/recorder.h"
#include "vm_profiler/cli/verify_report.h"
#include "vm_profiler/cli/wire.h"
#include "vm_profiler/export.h"
#include "vm_profiler/native/module.h"

namespace vmp::cli {
namespace {

namespace fs = std::filesystem;
using Seconds = RecordOptions::Seconds;
using std::chrono::steady_clock;

constexpr Seconds kNever = Seconds::max();

Result<std::string> FindPreloadLibrary() {
  std::error_code ignored;
  const fs::path library = fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() /
                           "lib/libvmp_preload.so";
  if (access(library.c_str(), R_OK) != 0)
    return internal::SystemError("cannot read " + library.string());
  if (library.string().find_first_of(" :") == std::string::npos) return library.string();
  // The loader splits LD_PRELOAD at both, and has no escapes.
  const int directory = open(library.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  return (fs::path("/proc") / std::to_string(getpid()) / "fd" / std::to_string(directory) /
          library.filename())
      .string();
}

// Runs the command, and takes in its samples until it ends.
class Session {
 public:
  Session(const RecordOptions& options, Channel& channel, Recorder& recorder, int nothing)
      : options_(options), channel_(channel), recorder_(recorder), nothing_(nothing) {
    sigemptyset(&awaited_);
    for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE})
      sigaddset(&awaited_, signal);
  }

  // Returns the status from waitpid.
  Result<int> Run(const std::string& program, const std::string& preload,
                  const std::string& channel_path) {
    sigset_t original_mask;
    sigprocmask(SIG_BLOCK, &awaited_, &original_mask);
    const sighandler_t original_child_action = signal(SIGCHLD, SIG_DFL);
    const pid_t child = fork();
    if (child < 0) return internal::SystemError("cannot start a process");
    if (child == 0) {
      channel_.program = getpid();
      signal(SIGCHLD, original_child_action);
      sigprocmask(SIG_SETMASK, &original_mask, nullptr);
      Exec(program, preload, channel_path);
    }
    // Or a pipe would stay open after the program has closed its end.
    for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO}) dup2(nothing_, descriptor);
    recorder_.set_program(child);
    if (options_.paused) Say("paused; 'vmp start " + std::to_string(child) + "' begins recording");

    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
      ForwardSignal(child, std::min(Seconds(0.05), FollowSchedule()));
      TakeMessages();
    }
    channel_.Close();
    Finish();
    return status;
  }

 private:
  [[noreturn]] void Exec(const std::string& program, std::string preload,
                         const std::string& channel_path) const {
    // To see allocations, the hooks must come before any allocator that is preloaded.
    if (const char* others = std::getenv("LD_PRELOAD")) {
      preload = options_.sampling.allocation_interval != 0 ? preload + ':' + others
                                                           : others + (':' + preload);
    }
    // AddressSanitizer would refuse to start behind any library, though the hooks forward to it.
    const char* asan_options = std::getenv("ASAN_OPTIONS");
    if (asan_options != nullptr || NeedsLibrary(program, "libasan.") ||
        NeedsLibrary(program, "libclang_rt.asan")) {
      const std::string lenient =
          std::string("verify_asan_link_order=0:") + (asan_options != nullptr ? asan_options : "");
      setenv("ASAN_OPTIONS", lenient.c_str(), 1);
    }
    setenv("LD_PRELOAD", preload.c_str(), 1);
    setenv(kChannelVariable, channel_path.c_str(), 1);
    std::vector<char*> words;
    words.reserve(options_.command.size() + 1);
    for (const std::string& word : options_.command)
      words.push_back(const_cast<char*>(word.c_str()));
    words.push_back(nullptr);
    execvp(program.c_str(), words.data());
    Say(internal::SystemError("cannot run " + program).message);
    _exit(kExitCannotRun);
  }

  // Does what is due, and returns the time until the next thing is.
  Seconds FollowSchedule() {
    const Seconds now = steady_clock::now() - began_;
    if (now >= start_at_) {
      start_at_ = kNever;
      channel_.SetPaused(false);
    }
    if (!channel_.paused && !has_recorded_) {
      has_recorded_ = true;
      if (options_.duration > Seconds::zero()) stop_at_ = now + options_.duration;
      if (options_.every > Seconds::zero()) window_ends_at_ = now + options_.every;
    }
    if (now >= stop_at_) {
      stop_at_ = window_ends_at_ = kNever;
      channel_.Close();
      finish_at_ = now + Seconds(0.3);  // Time for the last samples to arrive.
    }
    if (now >= finish_at_) {
      finish_at_ = kNever;
      Finish();
    }
    if (now >= window_ends_at_) {
      recorder_.EndWindow(/*is_last=*/false);
      while (window_ends_at_ <= now) window_ends_at_ += options_.every;
    }
    return std::min({start_at_, stop_at_, finish_at_, window_ends_at_}) - now;
  }

  // The terminal sends its signals to the command as well, so only a process's are passed on.
  void ForwardSignal(pid_t child, Seconds timeout) const {
    const timespec time{0, std::chrono::duration_cast<std::chrono::nanoseconds>(timeout).count()};
    siginfo_t info{};
    const int signal = sigtimedwait(&awaited_, &info, &time);
    const bool from_another_process =
        info.si_code <= 0 && info.si_pid != child && info.si_pid != getpid();
    // A hangup goes to the session's leader alone.
    const bool is_hangup_for_us = signal == SIGHUP && getsid(0) == getpid();
    if (signal > 0 && signal != SIGCHLD && (from_another_process || is_hangup_for_us))
      kill(child, signal);
  }

  void Finish() {
    if (std::exchange(has_finished_, true)) return;
    TakeMessages();
    if (!options_.sampling.bursts) recorder_.EndWindow(/*is_last=*/true);
    if (channel_.agent_count == 0)
      Say("the profiler was never loaded into the program, so the profile is empty");
    if (const std::string problem = channel_.problem(); !problem.empty())
      Say("not all was recorded: " + problem);
    if (channel_.dropped_messages > 0) {
      Say(std::to_string(channel_.dropped_messages) +
          " batches of samples, each of up to 0.1 s, were lost on the way");
    }
    if (options_.sampling.bursts)
      std::cerr << VerifyReportOf(recorder_.TakeWindow(/*is_last=*/true));
  }

  void TakeMessages() {
    for (const std::string& message : channel_.Receive()) {
      if (auto profile =
              message.empty() ? std::nullopt : Decode(std::string_view(message).substr(1))) {
        recorder_.Add(MessageKind{message[0]}, std::move(*profile));
      } else {
        ++channel_.dropped_messages;
      }
    }
  }

  const RecordOptions& options_;
  Channel& channel_;
  Recorder& recorder_;
  int nothing_;
  sigset_t awaited_{};
  const steady_clock::time_point began_ = steady_clock::now();
  Seconds start_at_ = options_.delay > Seconds::zero() ? options_.delay : kNever;
  Seconds stop_at_ = kNever;
  Seconds finish_at_ = kNever;
  Seconds window_ends_at_ = kNever;
  bool has_recorded_ = false;
  bool has_finished_ = false;
};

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

int Fail(const Error& error, int status = kExitOwnFailure) {
  Say(error.message);
  return status;
}

}  // namespace

int Record(RecordOptions options) {
  // If a standard descriptor is closed, these keep the channel from getting its number.
  int nothing = -1;
  do {
    nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  } while (nothing >= 0 && nothing <= STDERR_FILENO);

  const Result<std::string> program = FindProfilableProgram(options.command[0]);
  if (!program.ok())
    return Fail(program.error(),
                program.error().code == ErrorCode::kNotFound ? kExitNotFound : kExitCannotRun);
  if (options.outputs.empty() && !options.sampling.bursts) {
    options.outputs = {std::string(internal::FileName(program.value())) + '-' +
                       std::to_string(getpid()) + ".html"};
  }
  for (const std::string& output : options.outputs) {
    if (const Status writable = CheckProfilePath(output); !writable.ok())
      return Fail(writable.error());
  }
  const Result<std::string> preload = FindPreloadLibrary();
  if (!preload.ok()) return Fail(preload.error());
  const auto created =
      Channel::Create(options.sampling, options.paused || options.delay > Seconds::zero());
  if (!created.ok()) return Fail(created.error());
  Channel& channel = *created->channel;

  Recorder recorder(options.outputs, options.metric, options.every > Seconds::zero());
  if (const auto file = internal::Mapping::OfFile(program.value()); file.ok())
    recorder.NoteFile(program.value(), file->bytes());
  const Result<int> status = Session(options, channel, recorder, nothing)
                                 .Run(program.value(), preload.value(), created->path);
  if (!status.ok()) return Fail(status.error());

  return EndAs(status.value());
}

}  // namespace vmp::cli
