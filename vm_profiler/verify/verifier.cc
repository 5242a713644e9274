#include "vm_profiler/verifier.h"

#include "vm_profiler/session/this_process.h"
#include "vm_profiler/verify/step_checker.h"

namespace vmp {
namespace {

// Both guards are inlined, so that stepping stops and starts in one and the same frame.
class ScopedStepping {
 public:
  [[gnu::always_inline]] ScopedStepping() { vmp_internal_start_stepping(); }
  ScopedStepping(const ScopedStepping&) = delete;
  ScopedStepping& operator=(const ScopedStepping&) = delete;
  [[gnu::always_inline]] ~ScopedStepping() { vmp_internal_stop_stepping(); }
};

class ScopedNotStepping {
 public:
  [[gnu::always_inline]] ScopedNotStepping() : was_stepping_(vmp_internal_stop_stepping()) {}
  ScopedNotStepping(const ScopedNotStepping&) = delete;
  ScopedNotStepping& operator=(const ScopedNotStepping&) = delete;
  [[gnu::always_inline]] ~ScopedNotStepping() {
    if (was_stepping_) vmp_internal_start_stepping();
    asm volatile("");  // Not a tail call.
  }

 private:
  bool was_stepping_;
};

[[gnu::noinline]] void RunStepped(const std::function<void()>& function,
                                  internal::StepChecker& checker) {
  checker.set_outer_frames(internal::ReturnAddressesFromRuntime());
  const ScopedStepping stepping;
  function();
}

}  // namespace

Result<VerifyReport> Verify(const std::function<void()>& function, const VerifyOptions& options) {
  if (!function) return InvalidArgument("there is no function to verify");
  if (options.max_depth < 2) return InvalidArgument("max_depth must be at least 2");
  if (options.code_map == nullptr) internal::ThisProcess::Get().discovery.modules().Refresh();
  const CodeMap& code = options.code_map != nullptr ? *options.code_map : ProcessCodeMap();
  // Only the pages that a copy reaches take any memory.
  constexpr size_t kCopyBufferSize = size_t{256} << 20;
  Result<internal::Mapping> copy_buffer = options.unwinder == VerifyOptions::Unwinder::kRulesOnCopy
                                              ? internal::Mapping::Anonymous(kCopyBufferSize)
                                              : internal::Mapping();
  if (!copy_buffer.ok()) return copy_buffer.error();

  // This keeper never ends a pass, so code that dies meanwhile keeps its name for the report.
  const CodeMap::NameKeeper names(code);
  internal::StepChecker checker(code, options, std::move(copy_buffer).value());
  if (const auto stepper = internal::SingleStepper::Create(checker); stepper.ok()) {
    RunStepped(function, checker);
  } else {
    return stepper.error();
  }
  return internal::MakeReport(checker.Finish(), code);
}

void RunUnverified(const std::function<void()>& function) {
  const ScopedNotStepping not_stepping;
  function();
}

}  // namespace vmp
