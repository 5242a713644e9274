#include <windows.h>
#include <winternl.h>

#include <cstdlib>

#include "jit_test_vm/runtime/pages.h"
#include "jit_test_vm/runtime/stack_fields_windows.h"
#include "jit_test_vm/runtime/system.h"

namespace jit_test_vm {
namespace {

// Only the first 64 slots lie in the TEB itself, so this one is taken as the program starts.
const DWORD slot = [] {
  const DWORD index = TlsAlloc();
  if (index >= TLS_MINIMUM_AVAILABLE) std::abort();
  return index;
}();

int CompareElements(void* comparison, const void* left, const void* right) {
  return static_cast<Comparison*>(comparison)
      ->Compare(*static_cast<const Value*>(left), *static_cast<const Value*>(right));
}

}  // namespace

size_t Pages::PageSize() { return 4096; }

bool Pages::Reserve(size_t size) {
  void* start = VirtualAlloc(nullptr, size, MEM_RESERVE, PAGE_NOACCESS);
  if (start != nullptr) range_ = {vmp::Address::Of(start), size};
  return start != nullptr;
}

void Pages::Release() {
  if (range_.size > 0) VirtualFree(range_.start.As<void>(), 0, MEM_RELEASE);
  range_ = {};
}

bool Pages::Protect(vmp::AddressRange part, Use use) {
  const DWORD protection = use == Use::kCode ? PAGE_EXECUTE_READ : PAGE_READWRITE;
  DWORD before = 0;
  return VirtualAlloc(part.start.As<void>(), part.size, MEM_COMMIT, protection) != nullptr &&
         VirtualProtect(part.start.As<void>(), part.size, protection, &before) != 0;
}

void SortInCLibrary(std::span<Value> values, Comparison& comparison) {
  qsort_s(values.data(), values.size(), sizeof(Value), CompareElements, &comparison);
}

const void* thread_slot::Get() { return TlsGetValue(slot); }
void thread_slot::Set(const void* value) { TlsSetValue(slot, const_cast<void*>(value)); }
uint64_t thread_slot::Offset() { return offsetof(TEB, TlsSlots) + slot * sizeof(void*); }

void TellSystemOfStack(vmp::AddressRange stack) {
  const auto set = [](int32_t field, vmp::Address value) {
    asm volatile("mov %0, %%gs:(%1)" : : "r"(value.value()), "r"(int64_t{field}) : "memory");
  };
  set(kStackTopField, stack.end());
  set(kCommittedBottomField, stack.start);
  set(kReservedBottomField, stack.start - Pages::PageSize());
}

}  // namespace jit_test_vm
