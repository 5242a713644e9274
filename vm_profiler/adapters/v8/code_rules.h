// What V8 does not announce: unwind rules, and some of its code. Any thread.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "codemap/code_map.h"
#include "vm_profiler/adapters/v8/code_names.h"

namespace vmp::v8_adapter {

// The code must be readable. This may leave the work to `vmp`, so the calling thread must add the
// region next.
UnwindTable RulesFor(AddressRange code, const CodeName& name);

// Whether this is the built-in whose frame is that of each interpreted function.
bool IsInterpreter(const CodeName& name);

// The bytes in or beside a built-in that need a name or a rule of their own.
std::vector<Region> OverridesFor(AddressRange builtin, const CodeName& name);

// Returns the table that ReadBaselineCode needs, or an empty one.
std::vector<uint8_t> FindBytecodeSizes(AddressRange interpreter, Address isolate);

// The collector runs beneath a routine in assembly, which has no unwind data. This gives it rules.
void CoverStackScanner(CodeMap& map, Address anywhere_in_v8);

// V8 may map its built-ins again at the end of an isolate's code, for shorter calls.
std::optional<Address> FindCopyOfBuiltins(AddressRange builtins, AddressRange isolates_code);

// V8 does not announce WebAssembly's jump tables, which lie before the first function of each
// module. The process's list of mappings would show where, but is too slow to read for each module.
// One thread at a time.
class JumpTables {
 public:
  // Call this for each function. It returns each range of tables once.
  std::optional<AddressRange> FindBefore(AddressRange function);

 private:
  std::set<Address> known_pages_;
};

}  // namespace vmp::v8_adapter
