#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "jit_test_vm/runtime/pages.h"
#include "jit_test_vm/runtime/system.h"

namespace jit_test_vm {
namespace {

// With this model, the variable is at the same offset from every thread's thread pointer.
[[gnu::tls_model("initial-exec")]] constinit thread_local std::atomic<const void*> slot{nullptr};

int CompareElements(const void* left, const void* right, void* comparison) {
  return static_cast<Comparison*>(comparison)
      ->Compare(*static_cast<const Value*>(left), *static_cast<const Value*>(right));
}

}  // namespace

size_t Pages::PageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

bool Pages::Reserve(size_t size) {
  void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start != MAP_FAILED) range_ = {vmp::Address::Of(start), size};
  return start != MAP_FAILED;
}

void Pages::Release() {
  if (range_.size > 0) munmap(range_.start.As<void>(), range_.size);
  range_ = {};
}

bool Pages::Protect(vmp::AddressRange part, Use use) {
  const vmp::Address start = part.start - part.start.value() % PageSize();
  return mprotect(start.As<void>(), part.end() - start,
                  PROT_READ | (use == Use::kCode ? PROT_EXEC : PROT_WRITE)) == 0;
}

void SortInCLibrary(std::span<Value> values, Comparison& comparison) {
  qsort_r(values.data(), values.size(), sizeof(Value), CompareElements, &comparison);
}

const void* thread_slot::Get() { return slot; }
void thread_slot::Set(const void* value) { slot.store(value, std::memory_order_release); }

uint64_t thread_slot::Offset() {
  return vmp::Address::Of(&slot) - vmp::Address::Of(__builtin_thread_pointer());
}

// Linux keeps no record of the stack that a thread is on.
void TellSystemOfStack(vmp::AddressRange /*stack*/) {}

}  // namespace jit_test_vm
