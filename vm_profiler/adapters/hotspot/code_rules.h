// Unwind rules for the code that HotSpot generates. Any thread may call these. Those for a method
// or a stub may leave the work to `vmp`, so the calling thread must add the region next.
#pragma once

#include <span>
#include <string_view>

#include "codemap/unwind_table.h"
#include "vm_profiler/adapters/hotspot/vm_layout.h"

namespace vmp::hotspot_adapter {

// Its rules have the slots that name interpreted frames. Fails if those frames have another layout.
Result<UnwindTable> RulesForInterpreter(AddressRange code, std::span<const Codelet> codelets);

// For the parts of a compiled method, in order. `code` ends at the call stubs.
UnwindTable RulesForMethod(AddressRange code, const CompiledLayout& layout,
                           std::span<const CodeOffset> described_places);
UnwindTable RulesForCallStubs();
UnwindTable RulesForExceptionHandler(const CompiledLayout& layout);
// The handler's frame shows its method, as an interpreter's does, through a slot. That leads to the
// place that the method had reached, plus kShadowDistance.
UnwindTable RulesForDeoptHandler(const CompiledLayout& layout);
// It puts a shadow where no memory can be.
inline constexpr uintptr_t kShadowDistance = uintptr_t{1} << 62;

UnwindTable RulesForStub(AddressRange code, std::string_view name);

}  // namespace vmp::hotspot_adapter
