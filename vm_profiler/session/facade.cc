// The public free functions. Each passes its call on to this process's pipeline, and keeps a lack
// of memory from ending the host.
#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/session/this_process.h"

namespace vmp {
namespace {

using internal::FailIfOutOfMemory;
using internal::SkipIfOutOfMemory;
using internal::ThisProcess;
namespace vmp_contact = internal::vmp_contact;

[[gnu::constructor(103)]] void OnLoad() {
  SkipIfOutOfMemory([] { ThisProcess::Make(); });
}

internal::CurrentSession& Profiler() { return ThisProcess::Get().profiler; }
internal::LocalSource& Threads() { return ThisProcess::Get().threads; }

}  // namespace

CodeMap& ProcessCodeMap() { return ThisProcess::Get().map; }

Status RegisterThisThread(std::string_view name) {
  return FailIfOutOfMemory([&] {
    if (!name.empty() && name != Threads().RegisteredNameOfThisThread())
      vmp_contact::NameThisThread(name);
    return Threads().RegisterThisThread(name);
  });
}

void UnregisterThisThread() {
  SkipIfOutOfMemory([&] { Threads().UnregisterThisThread(); });
}

Status SetThreadSampled(ThreadId thread, bool sampled) {
  vmp_contact::SetThreadSampled(thread, sampled);
  return FailIfOutOfMemory([&] { return Threads().SetThreadSampled(thread, sampled); });
}

Status StartProfiling(const ProfilerOptions& options) {
  return FailIfOutOfMemory([&] { return Profiler().Start(options); });
}

Status PauseProfiling() {
  return FailIfOutOfMemory([&] { return Profiler().SetPaused(true); });
}

Status ResumeProfiling() {
  return FailIfOutOfMemory([&] { return Profiler().SetPaused(false); });
}

Result<Profile> TakeSnapshot() {
  return FailIfOutOfMemory([&] { return Profiler().TakeWindow(/*stop=*/false); });
}

Result<Profile> StopProfiling() {
  return FailIfOutOfMemory([&] { return Profiler().TakeWindow(/*stop=*/true); });
}

Status StartAllocationSampling(const AllocationOptions& options) {
  return FailIfOutOfMemory([&] { return Profiler().SampleAllocations(options); });
}

Status StopAllocationSampling() {
  return FailIfOutOfMemory([&] { return Profiler().SampleAllocations(std::nullopt); });
}

void internal::AddMarkerFrom(const Marker& marker, Address caller) {
  vmp_contact::AddMarker(marker, caller);
  SkipIfOutOfMemory([&] {
    if (!Profiler().is_recording()) return;
    const hook_support::ScopedOwnWork own_work;
    Profiler().AddMarker(Threads().IdentifyThisThread(), marker, caller);
  });
}

[[gnu::noinline]] void AddMarker(const Marker& marker) {
  internal::AddMarkerFrom(marker, Address::Of(__builtin_return_address(0)));
}

void SetCounter(std::string_view name, int64_t value, CounterUnit unit) {
  vmp_contact::SetCounter(name, value, unit);
  SkipIfOutOfMemory([&] { Profiler().SetCounter(name, value, unit); });
}

void SetScriptSource(std::string_view file, std::string_view text) {
  vmp_contact::SetScriptSource(file, text);
  SkipIfOutOfMemory([&] { Profiler().SetScriptSource(file, text); });
}

Status RegisterEhFrame(const void* eh_frame) {
  return ThisProcess::Get().registered_frames.Register(Address::Of(eh_frame));
}

void DeregisterEhFrame(const void* eh_frame) {
  ThisProcess::Get().registered_frames.Deregister(Address::Of(eh_frame));
}

}  // namespace vmp
