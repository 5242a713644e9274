// The agent of `vmp record`. It is passive: it has no thread and keeps no descriptor, and it only
// ever writes to the channel. Whatever takes thought, `vmp` does.
#include "vm_profiler/agent/agent.h"

#include <pthread.h>

#include <bit>
#include <cerrno>

#include "codemap/eh_frame/extent.h"
#include "vm_profiler/agent/next.h"
#include "vm_profiler/agent/record/connection.h"
#include "vm_profiler/agent/record/frame_chains.h"
#include "vm_profiler/agent/record/native_heap.h"
#include "vm_profiler/agent/record/runtime_switches.h"
#include "vm_profiler/agent/record/signal_sampler.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/base/own_work_code.h"
#include "vm_profiler/sources/packed_labels.h"
#include "vm_profiler/walk/memory.h"

// The linker defines these at the two ends of the agent's code.
// NOLINTBEGIN(*-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start, etext;
// NOLINTEND(*-reserved-identifier,readability-identifier-naming)

namespace vmp::cli::agent {
namespace {

using internal::AgentLink;
using internal::PartOf;
using internal::SignalRole;

constinit std::atomic<bool (*)()> is_in_library{nullptr};
constinit bool samples_native_heap = false;
[[gnu::tls_model(
    "initial-exec")]] constinit thread_local internal::RegistrationScanner frame_scanner;

void SendFromThisThread(EventKind kind, std::span<const EventPart> parts) {
  if (IsConnected()) Send(AgentThread::This().id, kind, parts);
}

[[gnu::noinline]] void SendWithStack(EventKind kind, std::span<const EventPart> parts,
                                     Address caller) {
  if (!IsConnected()) return;
  __builtin_unwind_init();  // Saves every register that a caller's rule may need.
  const internal::FramePoint here = internal::ThisFramePoint();
  Context context;
  context.registers.set_pc(here.pc);
  context.registers.Set(cpu::kStackPointer, here.sp);
  context.registers.Set(cpu::kFramePointer, here.fp);

  const AgentThread& thread = AgentThread::This();
  const bool has_labels = thread.vm_stacks != nullptr;
  const size_t room = has_labels ? internal::kMaxPackedLabelsSize : 1;
  const std::span labels(static_cast<char*>(__builtin_alloca(room)), room);
  const StackToSend stack{context,
                          thread.stacks(),
                          thread.thread_pointer,
                          labels.first(internal::PackLabels(thread.stacks(), labels)),
                          caller,
                          caller != Address()};
  Send(thread.id, kind, parts, &stack);
}

void AdoptStacks(const ThreadStacks& stacks) {
  if (!IsConnected()) return;
  const int programs_errno = errno;
  AgentThread& thread = AgentThread::This();
  thread.vm_stacks = &stacks;
  Send(thread.id, EventKind::kThreadHasRecords);
  if (settings().uses_signals) signal_sampler::SampleThisThread(thread, SignalRole::kEverything);
  errno = programs_errno;
}

constexpr AgentLink kLinkForLibrary = {IsRecording,
                                       SendFromThisThread,
                                       SendWithStack,
                                       AdoptStacks,
                                       [] { return settings().allocation_interval; },
                                       AdoptChain};

// What the library allocates for itself is not the program's. Nor is what the agent's copy of the
// C++ runtime does, whose constructors run after ours.
constexpr AgentLink kLinkForMalloc = [] {
  AgentLink link = kLinkForLibrary;
  link.send_with_stack = [](EventKind kind, std::span<const EventPart> parts, Address caller) {
    if (caller < Address::Of(&__ehdr_start) || caller >= Address::Of(&etext))
      SendWithStack(kind, parts, caller);
  };
  link.is_recording = [] {
    const auto is_own_work = is_in_library.load(std::memory_order_relaxed);
    return IsRecording() && (is_own_work == nullptr || !is_own_work());
  };
  return link;
}();

// Another fork handler may still hold the program's malloc locked, so this allocates nothing.
VMP_OWN_WORK void OnForkedChild() {
  const int programs_errno = errno;
  const std::optional<internal::ProcessId> parent = ReconnectAfterFork();
  if (samples_native_heap) (void)SampleNativeHeap(kLinkForMalloc);
  if (parent) {
    AgentThread::This();
    AgentThread& thread = AgentThread::ContinueAfterFork();
    Send(thread.id, EventKind::kForked, std::array{PartOf(*parent)});
    if (thread.vm_stacks != nullptr) Send(thread.id, EventKind::kThreadHasRecords);
    signal_sampler::RestartAfterFork(thread);
    AnnounceChains();
  }
  errno = programs_errno;
}

bool StartOnce() {
  const hook_support::ScopedOwnWork own_work;
  if (!Connect()) return false;
  AgentThread& thread = AgentThread::BeginMainThread();
  Send(thread.id, EventKind::kProgramStarted, std::array{EventPart(program_invocation_short_name)});
  if (settings().uses_signals) {
    signal_sampler::Install();
    signal_sampler::SampleThisThread(thread, settings().role);
  }
  AdoptChainOfKnownInterpreter();
  if (settings().allocation_interval != 0) {
    const Status sampled = SampleNativeHeap(kLinkForMalloc);
    samples_native_heap = sampled.ok();
    if (!sampled.ok()) ReportProblem(sampled.error().message);
  }
  pthread_atfork(nullptr, nullptr, OnForkedChild);
  return true;
}

constinit Next<int(void*)> next_dlclose("dlclose");

}  // namespace

// The library's constructor may run before ours, and start the agent itself.
bool Start() {
  static const bool has_started = StartOnce();
  return has_started;
}

void SwitchListingOn(std::span<const char* const> arguments) {
  const char* directory = settings().listing_directory.data();
  if (*directory == '\0' || settings().listing_directory.back() != '\0') return;
  if (const internal::Runtime* runtime = SetRuntimeSwitch(arguments, directory))
    SendFromThisThread(EventKind::kListingSwitchedOn, {&runtime->name, 1});
}

void ReportProblem(std::string_view problem) {
  SendFromThisThread(EventKind::kProblem, {&problem, 1});
}

bool ExpectThread() {
  return signal_sampler::IsActive() || (IsConnected() && settings().allocation_interval != 0);
}

void AdoptThisThread(size_t stack_size) {
  signal_sampler::SampleThisThread(AgentThread::BeginThread(stack_size), RoleForNewThread());
}

void ForgetExpectedThread() {}

void Finish() {
  if (!IsConnectedProcess()) return;
  signal_sampler::SettleThisThread();
  LetVmpCatchUp();
}

void PrepareForExec() {
  if (!IsConnectedProcess()) return;
  signal_sampler::SettleThisThread();
  SendFromThisThread(EventKind::kExecBegins, {});
  LetVmpCatchUp();
}

void RecoverFromFailedExec() {
  if (IsConnectedProcess()) signal_sampler::AnnounceThisThread();
}

void OnFramesRegistered(const void* eh_frame, const void* key) {
  if (!IsConnected()) return;
  internal::LocalMemory memory;
  const auto [records, cies] = frame_scanner.Scan(Address::Of(eh_frame), [&](Address address) {
    std::array<char, sizeof(uint32_t)> word{};
    return memory.LoadBytes(address, word) ? std::bit_cast<uint32_t>(word) : 0;
  });
  const auto bytes_in = [&memory](AddressRange range) {
    return memory.CanRead(range) ? EventPart(range.start.As<const char>(), range.size) : "";
  };
  SendFromThisThread(EventKind::kFramesRegistered,
                     std::array{PartOf(records.start), bytes_in(records), PartOf(cies.start),
                                bytes_in(cies), PartOf(Address::Of(key))});
}

void OnFramesDeregistered(const void* key) {
  frame_scanner.Forget();
  SendFromThisThread(EventKind::kFramesDeregistered, std::array{PartOf(Address::Of(key))});
}

extern "C" {

internal::LinkFunction vmp_agent_link;
const AgentLink* vmp_agent_link(uint32_t version, bool (*is_own_work)()) {
  if (version != internal::Descriptor::kVersion || !Start() || !IsConnected()) return nullptr;
  is_in_library = is_own_work;
  SendFromThisThread(EventKind::kLibraryLinked, {});
  return &kLinkForLibrary;
}

internal::ListCodeFunction vmp_agent_list_code;
void vmp_agent_list_code(AddressRange code, std::string_view name, std::string_view file,
                         std::span<const internal::LineRun> lines) {
  const EventPart line_bytes(reinterpret_cast<const char*>(lines.data()), lines.size_bytes());
  SendFromThisThread(EventKind::kCodeListed, std::array{PartOf(code), name, file, line_bytes});
}

internal::SendJobFunction vmp_agent_send_inference_job;
bool vmp_agent_send_inference_job(std::span<const EventPart> parts) {
  SendFromThisThread(EventKind::kInferenceJob, parts);
  return IsConnected();
}

int dlclose(void* handle) noexcept {
  LetVmpCatchUp();
  return next_dlclose.get()(handle);
}

}  // extern "C"

}  // namespace vmp::cli::agent
