#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "vm_profiler/adapters/v8/code_rules.h"
#include "vm_profiler/native_modules.h"
#include "vm_profiler/os/memory_map.h"

// V8 exports these for debuggers.
extern "C" {
[[gnu::weak]] extern int v8dbg_off_fp_bytecode_array;
[[gnu::weak]] extern int v8dbg_off_fp_bytecode_offset;
}

namespace vmp::v8_adapter {
namespace {

// The trampoline's frame is the interpreted function's, and its slots are filled by the time that
// it calls the first bytecode's handler. The offset is a small integer, in the upper half of a
// word.
UnwindTable WithInterpreterSlots(std::span<const uint8_t> code, const UnwindTable& rules) {
  constexpr std::array<uint8_t, 2> kCallHandler = {0xff, 0xd1};  // call rcx
  const auto call = std::ranges::search(code, kCallHandler);
  if (call.empty() || &v8dbg_off_fp_bytecode_array == nullptr ||
      &v8dbg_off_fp_bytecode_offset == nullptr)
    return rules;
  const InterpreterSlots slots{Location::At(Register::kRbp, v8dbg_off_fp_bytecode_array),
                               Location::At(Register::kRbp, v8dbg_off_fp_bytecode_offset), 32};
  UnwindTableBuilder builder;
  for (uint32_t offset = 0; offset < code.size(); ++offset) {
    std::optional<UnwindRule> rule = rules.RuleAt(CodeOffset{offset});
    if (rule && rule->cfa.base == Register::kRbp && code.begin() + offset >= call.begin())
      rule->interpreter = slots;
    rule ? builder.Add(CodeOffset{offset}, *rule) : builder.AddGap(CodeOffset{offset});
  }
  return builder.Build().value();
}

}  // namespace

UnwindTable RulesFor(AddressRange code, const CodeName& name) {
  const std::span bytes(code.start.As<const uint8_t>(), code.size);
  if (bytes.empty()) return {};
  constexpr uint8_t kPushRbp = 0x55;
  constexpr uint8_t kInt3 = 0xcc;
  InferOptions options{.callees_pop_arguments = true};
  // Sparkplug has a built-in make its frames, and so does Liftoff unless it makes its own.
  options.first_call_builds_frame = name.tier == Tier::kBaseline && bytes[0] != kPushRbp;
  // Maglev's code for a running loop is entered past a trap, in the frame of the code before it.
  if (name.is_javascript && bytes[0] == kInt3 && bytes.size() > 1)
    options.entries.push_back({CodeOffset{1}, layouts::FramePointerBody()});
  const Result<InferredRules> inferred = InferRules(bytes, code.start, options);
  if (!inferred.ok()) return {};
  return name.function.name.starts_with("Builtin:InterpreterEntryTrampoline")
             ? WithInterpreterSlots(bytes, inferred->rules)
             : inferred->rules;
}

void CoverStackScanner(CodeMap& map, Address anywhere_in_v8) {
  // push rbp; mov rbp, rsp; push 0xcdcdcd
  constexpr std::array<uint8_t, 9> kStart = {0x55, 0x48, 0x89, 0xe5, 0x68, 0xcd, 0xcd, 0xcd, 0};
  constexpr size_t kLongest = 128;
  // The process's own map has native rules only while a profile is taken inside the process.
  CodeMap native_code;
  const NativeModules modules(native_code);
  const CodeMap::Reader reader(native_code);
  const AddressRange v8 = FindMapping(anywhere_in_v8).value_or(AddressRange());
  if (v8.size <= kLongest) return;
  AddressRange routine{
      Address::Of(memmem(v8.start.As<void>(), v8.size - kLongest, kStart.data(), kStart.size()))};
  while (routine.start != Address() && routine.size < kLongest && !reader.RuleAt(routine.end()))
    ++routine.size;
  if (routine.size > 0) (void)map.AddOverride({.range = routine, .rules = RulesFor(routine, {})});
}

std::optional<Address> FindCopyOfBuiltins(AddressRange builtins, AddressRange isolates_code) {
  constexpr size_t kPageSize = 4096;
  constexpr size_t kMostSlack = size_t{1} << 20;
  std::array<char, 256> bytes{};
  const iovec to{bytes.data(), bytes.size()};
  for (size_t back = kPageSize; back <= std::min(builtins.size + kMostSlack, isolates_code.size);
       back += kPageSize) {
    const Address page = isolates_code.end() - back;
    const iovec from{page.As<void>(), bytes.size()};
    if (back >= builtins.size &&
        process_vm_readv(gettid(), &to, 1, &from, 1, 0) == std::ssize(bytes) &&
        std::memcmp(bytes.data(), builtins.start.As<void>(), bytes.size()) == 0)
      return page;
  }
  return std::nullopt;
}

std::optional<AddressRange> FindMapping(Address address) {
  const auto found = internal::FindOwnMapping(address);
  return found ? std::optional(found->range) : std::nullopt;
}

}  // namespace vmp::v8_adapter
