// The backtrace for a crash handler. Everything that it runs is async-signal-safe.
#include <cerrno>

#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/backtrace.h"
#include "vm_profiler/backtrace/crash_printer.h"
#include "vm_profiler/backtrace/from_caller.h"
#include "vm_profiler/os/files.h"
#include "vm_profiler/os/interrupts.h"
#include "vm_profiler/os/other_stack.h"
#include "vm_profiler/os/thread_stacks.h"
#include "vm_profiler/session/this_process.h"

namespace vmp {
namespace internal {
namespace {

// A handler cannot make the code map, so that is done as the library loads.
constinit std::atomic<const CodeMap*> process_code_map{nullptr};

[[gnu::constructor(104)]] void OnLoadOfCrashBacktrace() {
  SkipIfOutOfMemory([] { process_code_map = &ThisProcess::Make().map; });
}

// Enough for the smallest frames to fill a stack of 8 MiB twice.
constexpr size_t kMostFrames = size_t{1} << 20;
constexpr size_t kFewestFrames = 1024;
constexpr size_t kStackSize = size_t{1} << 20;

struct Request {
  const CodeMap& map;
  const ThreadStacks& stacks;
  Context context;
  std::optional<Address> caller;  // None to begin at the context's own frame.
  int descriptor;
};

// Only the pages that the walk fills take memory, but the process may be short of addresses too.
Mapping MapFrames() {
  Mapping frames = Mapping::TryAnonymous(kMostFrames * sizeof(Frame));
  return !frames.bytes().empty() ? std::move(frames)
                                 : Mapping::TryAnonymous(kFewestFrames * sizeof(Frame));
}

void WalkAndPrint(MappedImages& images, void* given) {
  const Request& request = *static_cast<const Request*>(given);
  const Mapping buffer = MapFrames();
  const std::span frames(reinterpret_cast<Frame*>(buffer.bytes().data()),
                         buffer.bytes().size() / sizeof(Frame));
  const CodeMap::Reader pin(request.map);
  BacktraceCode code{CodeMapAccess::Of(pin), &images};
  const Address pc = request.context.registers.pc();
  if (code.MatchAt(pc).region == nullptr && images.IsNotExecutable(pc)) code.wild_pc = pc;
  OwnWalk walk = WalkForBacktrace(code, request.context, request.stacks, frames);
  // A return to a damaged address looks the same as a wild call.
  if (code.wild_pc && walk.frames.size() > 1) frames[1].link = Frame::Link::kGuessed;
  if (request.caller) walk = FromCaller(walk, *request.caller, frames.size());

  CrashPrinter printer(code, images, request.descriptor);
  printer.Print(walk);
  if (images.is_blind())
    printer.PrintNote("cannot read /proc/self/maps, so native code is unknown");
}

}  // namespace

[[gnu::noinline]] void WriteBacktraceFrom(int descriptor, const void* ucontext, Address caller) {
  const int callers_errno = errno;
  const AddressRange signal_stack = ThisThreadSignalStack();
  // A sample that falls due during the backtrace would be taken as that ends, on top of the crash
  // handler. A small signal stack has no room for both, so the sample waits for the handler's
  // return, which restores the signal mask.
  if (signal_stack.Contains(Address::Of(&callers_errno))) (void)BlockInterrupts();
  bool has_run = false;
  if (const CodeMap* const map = process_code_map.load()) {
    Request request{*map,
                    ThisThreadStacksWithoutLocks(),
                    ucontext != nullptr ? ContextFromSignal(ucontext) : Context(),
                    {},
                    descriptor};
    if (ucontext == nullptr) {
      ReadContextOfThisFrame(request.context);
      request.context.signal_stack = signal_stack;
      request.caller = caller;
    }
    has_run = RunOnOtherStack(
        kStackSize, [](void* given) { WithMappedImages(WalkAndPrint, given); }, &request);
  }
  if (!has_run) WriteAll(descriptor, "[no memory for a backtrace]\n", /*offset=*/std::nullopt);
  errno = callers_errno;
}

}  // namespace internal

[[gnu::noinline]] void WriteBacktrace(int descriptor, const void* ucontext) {
  internal::WriteBacktraceFrom(descriptor, ucontext,
                               cpu::StripSignature(Address::Of(__builtin_return_address(0))));
}

}  // namespace vmp
