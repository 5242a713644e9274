#include "jit_test_vm/jit/code_space.h"

#include <cstring>

#include "jit_test_vm/jit/other_rules.h"
#include "vm_profiler/profiler.h"

namespace jit_test_vm {
namespace {

constexpr size_t kSpaceSize = size_t{256} << 20;

vmp::Address StartAfter(const Code& code) {
  constexpr uintptr_t kAlignment = 16;
  return vmp::Address((code.range.end().value() + kAlignment - 1) & ~(kAlignment - 1));
}

vmp::Error NoRoom() { return {vmp::ErrorCode::kSystem, "there is no memory for generated code"}; }

void Unregister(const Code& code) {
  if (code.region != vmp::RegionId::kNone) vmp::ProcessCodeMap().Remove(code.region).OrAbort();
}

}  // namespace

CodeSpace::~CodeSpace() {
  for (const auto& code : code_) Unregister(*code);
}

vmp::Result<Code*> CodeSpace::Install(std::unique_ptr<Code> code, EmittedCode emitted) {
  if (pages_.range().size == 0 && !pages_.Reserve(kSpaceSize)) return NoRoom();
  code->range = {pages_.range().start, emitted.bytes.size()};
  auto next = code_.begin();
  for (; next != code_.end() && (*next)->range.start < code->range.end(); ++next) {
    code->range.start = StartAfter(**next);
  }
  if (code->range.end() > pages_.range().end() || !Write(code->range, emitted.bytes.data()))
    return NoRoom();

  if (options_.rules == Rules::kWithheld) return code_.insert(next, std::move(code))->get();
  options_.observer->OnEmitted(emitted.region, emitted.sequences);
  emitted.region.range = code->range;
  if (const vmp::Status replaced = ReplaceRules(options_.rules, emitted.bytes, emitted.region);
      !replaced.ok())
    return replaced.error();
  const vmp::Result<vmp::RegionId> id = vmp::ProcessCodeMap().Add(std::move(emitted.region));
  if (!id.ok()) return id.error();
  code->region = id.value();
  options_.observer->OnRegistered(code->region, code->range.size);
  return code_.insert(next, std::move(code))->get();
}

// Samples name code by region and offset, so those already taken need no care here.
void CodeSpace::Compact() {
  counts_.freed += code_.remove_if([](const std::unique_ptr<Code>& code) {
    if (!code->discarded || code->activations > 0) return false;
    Unregister(*code);
    return true;
  });

  vmp::Address lowest_free = pages_.range().start;
  for (const auto& code : code_) {
    if (code->range.start != lowest_free && code->activations == 0 &&
        Write({lowest_free, code->range.size}, code->range.start.As<void>())) {
      if (code->region != vmp::RegionId::kNone)
        vmp::ProcessCodeMap().Move(code->region, lowest_free).OrAbort();
      code->range.start = lowest_free;
      if (code->entry != nullptr) *code->entry = lowest_free;
      ++counts_.moved;
    }
    lowest_free = StartAfter(*code);
  }
}

// The pages are never writable and executable at once.
bool CodeSpace::Write(vmp::AddressRange to, const void* bytes) {
  if (!Pages::Protect(to, Pages::Use::kData)) return false;
  std::memmove(to.start.As<void>(), bytes, to.size);
  __builtin___clear_cache(to.start.As<char>(), to.end().As<char>());
  return Pages::Protect(to, Pages::Use::kCode);
}

}  // namespace jit_test_vm
