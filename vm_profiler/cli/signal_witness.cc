#include "vm_profiler/cli/signal_witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>

#include "vm_profiler/cli/descriptors.h"
#include "vm_profiler/outside/system/proc.h"

namespace vmp::cli {
namespace {

using internal::FileDescriptor;

struct Request {
  uint32_t number = 0;
  int signal = 0;     // If not zero, the witness takes this signal if it is pending, and replies.
  pid_t watched = 0;  // If not zero, the witness watches this process until the next request.
};

struct Reply {
  uint32_t number = 0;
  pid_t witness = 0;
  int was_pending = 0;
};

bool Send(int socket, const auto& message) {
  return send(socket, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof message;
}

bool IsReadable(int socket, int timeout_ms) {
  pollfd readable{socket, POLLIN, 0};
  return poll(&readable, 1, timeout_ms) > 0;
}

// Skips the replies to requests that were given up on.
std::optional<Reply> AwaitReply(int socket, uint32_t number) {
  constexpr int kTimeoutMs = 1000;
  for (Reply reply;
       IsReadable(socket, kTimeoutMs) && read(socket, &reply, sizeof reply) == sizeof reply;) {
    if (reply.number == number) return reply;
  }
  return std::nullopt;
}

// A `pkill vmp` that reached the witness would look like a signal to the group.
void ShedName() {
  constexpr std::string_view kName = "signal-witness";
  prctl(PR_SET_NAME, std::string(kName).c_str());
  std::ifstream file("/proc/self/cmdline");
  const auto size =
      static_cast<size_t>(file.ignore(std::numeric_limits<std::streamsize>::max()).gcount());
  std::memset(program_invocation_name, 0, size);
  if (size > kName.size()) kName.copy(program_invocation_name, kName.size());
}

[[noreturn]] void Serve(int socket, pid_t launcher) {
  constexpr int kWatchPeriodMs = 20;
  ShedName();
  for (const int descriptor : ListOpenDescriptors()) {
    if (descriptor != socket) close(descriptor);
  }
  Send(socket, Reply{.witness = getpid()});
  for (Request request;;) {
    if (!IsReadable(socket, request.watched != 0 ? kWatchPeriodMs : -1)) {
      const auto status = internal::StatusOf(internal::ProcessId{request.watched});
      if (request.watched != 0 && (!status || !status->is_stopped)) kill(launcher, SIGCONT);
      continue;
    }
    if (read(socket, &request, sizeof request) != sizeof request) _exit(0);
    if (request.signal == 0) continue;
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, request.signal);
    const timespec no_wait{};
    Send(socket,
         Reply{request.number, getpid(), sigtimedwait(&only, nullptr, &no_wait) > 0 ? 1 : 0});
  }
}

}  // namespace

SignalWitness SignalWitness::Start() {
  const pid_t launcher = getpid();
  std::array<int, 2> ends{-1, -1};
  // The first process of a namespace adopts every orphan, so the witness would be its child.
  if (launcher == 1 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return {};
  SignalWitness witness;
  witness.socket_ = FileDescriptor(ends[0]);
  const pid_t go_between = fork();
  if (go_between == 0) {
    if (fork() == 0) Serve(ends[1], launcher);
    _exit(0);
  }
  close(ends[1]);
  if (go_between > 0) waitpid(go_between, nullptr, 0);
  const std::optional<Reply> greeting = AwaitReply(ends[0], 0);
  if (!greeting) return {};
  witness.process_ = greeting->witness;
  return witness;
}

// The kernel signals a group's newest members first, so the witness has its signal before we do.
std::optional<bool> SignalWitness::HasAlsoHad(int signal) {
  // The group may have been stopped, and `vmp` alone continued. While the socket takes requests,
  // the witness is alive, and so its id is still its own.
  const auto status = internal::StatusOf(internal::ProcessId{process_});
  if (status && status->is_stopped && Send(socket_.number(), Request{})) {
    kill(process_, SIGCONT);
    TakeIfPending(SIGCONT);
  }
  return TakeIfPending(signal);
}

std::optional<bool> SignalWitness::TakeIfPending(int signal) {
  if (!Send(socket_.number(), Request{++requests_made_, signal})) return std::nullopt;
  const std::optional<Reply> reply = AwaitReply(socket_.number(), requests_made_);
  return reply ? std::optional(reply->was_pending != 0) : std::nullopt;
}

void SignalWitness::WakeUsWhenContinued(pid_t program) {
  Send(socket_.number(), Request{.watched = program});
}

void SignalWitness::NoteAwake() { Send(socket_.number(), Request{}); }

}  // namespace vmp::cli
