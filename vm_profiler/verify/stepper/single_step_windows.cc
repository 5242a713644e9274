// Steps with the trap flag. Each trap is an exception, which a vectored handler takes before any of
// the host's frames can see it.
#include <array>
#include <atomic>

#include "vm_profiler/os/system_windows.h"
#include "vm_profiler/verify/stepper/single_step.h"

// The first trap comes after the instruction that follows the popf which sets the flag. The last
// comes after the popf which clears it. The unwind codes have no form for an epilogue's popf, so
// the return after one lies outside the function, where the leaf's rule holds.
extern "C" void vmp_internal_last_step();
asm(R"(
  .text
  .globl vmp_internal_start_stepping, vmp_internal_stop_stepping
  .seh_proc vmp_internal_start_stepping
vmp_internal_start_stepping:
  pushfq
  .seh_stackalloc 8
  .seh_endprologue
  orl $0x100, (%rsp)
  popfq
  .seh_endproc
  ret

  .seh_proc vmp_internal_stop_stepping
vmp_internal_stop_stepping:
  pushfq
  .seh_stackalloc 8
  .seh_endprologue
  btrl $8, (%rsp)
  setc %al
  popfq
  .seh_endproc
vmp_internal_last_step:
  ret
)");

namespace vmp::internal {
namespace {

constexpr DWORD kTrapFlag = 0x100;

// Whoever sets `active_listener` sets the rest.
std::atomic<SingleStepper::Listener*> active_listener{nullptr};
std::atomic<DWORD> stepped_thread{0};
void* vectored_handler = nullptr;
Address raise_exception;

// The system clears the flag for each exception, so stepping goes on only if it is set again.
LONG HandleTrap(EXCEPTION_POINTERS* exception) {
  if (exception->ExceptionRecord->ExceptionCode != EXCEPTION_SINGLE_STEP ||
      GetCurrentThreadId() != stepped_thread)
    return EXCEPTION_CONTINUE_SEARCH;
  const ScopedLastError keep;
  CONTEXT& saved = *exception->ContextRecord;
  const bool goes_on = active_listener.load()->OnStep(ContextFromSignal(&saved)) &&
                       Address(saved.Rip) != Address::Of(vmp_internal_last_step);
  saved.EFlags = goes_on ? saved.EFlags | kTrapFlag : saved.EFlags & ~kTrapFlag;
  return EXCEPTION_CONTINUE_EXECUTION;
}

}  // namespace

Result<std::unique_ptr<SingleStepper>> SingleStepper::Create(Listener& listener) {
  if (IsDebuggerPresent() != 0)
    return Error{ErrorCode::kWrongState, "a debugger is attached, and would take every step"};
  if (Listener* none = nullptr; !active_listener.compare_exchange_strong(none, &listener))
    return Error{ErrorCode::kWrongState, "another function is being verified"};
  std::unique_ptr<SingleStepper> stepper(new SingleStepper);
  raise_exception = Address::Of(FindInNtdll<void>("RtlRaiseException"));
  stepped_thread = GetCurrentThreadId();
  vectored_handler = AddVectoredExceptionHandler(/*First=*/1, HandleTrap);
  if (vectored_handler == nullptr) return SystemError("cannot add an exception handler");
  return stepper;
}

SingleStepper::~SingleStepper() {
  if (vectored_handler != nullptr) RemoveVectoredExceptionHandler(vectored_handler);
  vectored_handler = nullptr;
  stepped_thread = 0;
  active_listener = nullptr;
}

// The system's dispatcher takes a lock that each trap needs too.
std::string_view SingleStepper::WhyStepIsUnsafe(const Registers& registers,
                                                bool /*is_system_call*/) {
  return registers.pc() == raise_exception ? "the function raises an exception" : "";
}

[[gnu::noinline]] std::vector<Address> ReturnAddressesFromRuntime() {
  std::array<void*, 62> found{};
  // The first is in this function, and the second in the calling one.
  const size_t count = RtlCaptureStackBackTrace(2, found.size(), found.data(), nullptr);
  std::vector<Address> addresses;
  for (size_t i = 0; i < count && found[i] != nullptr; ++i)
    addresses.push_back(Address::Of(found[i]));
  return addresses;
}

}  // namespace vmp::internal
