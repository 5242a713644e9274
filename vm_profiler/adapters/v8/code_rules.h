// What V8 does not announce: unwind rules, and some of its code. Any thread.
#pragma once

#include <optional>

#include "codemap/code_map.h"
#include "vm_profiler/adapters/v8/code_names.h"

namespace vmp::v8_adapter {

// The code must be readable.
UnwindTable RulesFor(AddressRange code, const CodeName& name);

// The collector runs beneath a routine in assembly, which has no unwind data. This gives it rules.
void CoverStackScanner(CodeMap& map, Address anywhere_in_v8);

// V8 may map its built-ins again at the end of an isolate's code, for shorter calls.
std::optional<Address> FindCopyOfBuiltins(AddressRange builtins, AddressRange isolates_code);

std::optional<AddressRange> FindMapping(Address address);

}  // namespace vmp::v8_adapter
