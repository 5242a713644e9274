#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "vm_profiler/base/own_work.h"
#include "vm_profiler/os/memory_map_linux.h"
#include "vm_profiler/os/raw_syscall_linux.h"
#include "vm_profiler/os/thread_stacks.h"

extern "C" void* __libc_stack_end;  // NOLINT(*-reserved-identifier)

namespace vmp {
namespace {

// This has no destructor, so that it stays usable while the thread's other locals are destroyed.
struct ThreadState : internal::PublishedThread {
  enum class BoundsFrom : uint8_t { kNowhere, kMemoryMap, kThreadLibrary };

  BoundsFrom bounds_from = BoundsFrom::kNowhere;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState this_thread;

constinit size_t offset_of_stacks = 0;  // From any thread's thread pointer.

[[gnu::constructor(101)]] void MeasureOffsetOfStacks() {
  offset_of_stacks = Address::Of(&this_thread.stacks) - Address::Of(__builtin_thread_pointer());
}

// With no stack limit, the main thread's bounds reach down to whatever is mapped next, which may
// grow into them.
AddressRange BoundsBelow(Address top, size_t size) {
  constexpr size_t kMaxSize = size_t{4} << 30;
  const size_t believed = std::min(size, kMaxSize);
  return {top - believed, believed};
}

// Returns an empty range if the system will not say. Walks then end with kUnknownStack.
AddressRange BoundsFromThreadLibrary() {
  const hook_support::ScopedOwnWork own_work;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* low = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &low, &size);
  pthread_attr_destroy(&attributes);
  return BoundsBelow(Address::Of(low) + size, size);
}

internal::MappingAround FindMapping(Address address) {
  return internal::FindOwnMapping(address).value_or(internal::MappingAround());
}

AddressRange MainThreadBounds() {
  const auto [range, end_of_previous] = FindMapping(Address::Of(__libc_stack_end));
  rlimit limit{};
  if (range.size == 0 || getrlimit(RLIMIT_STACK, &limit) != 0) return {};
  return BoundsBelow(range.end(), std::min<size_t>(range.end() - end_of_previous, limit.rlim_cur));
}

// glibc keeps any other thread's descriptor at the top of its stack.
AddressRange OtherThreadBounds() {
  const Address top(pthread_self());
  const AddressRange range = FindMapping(top).range;
  return range.size != 0 ? BoundsBelow(top, top - range.start) : range;
}

bool IsOnSignalStack() {
  stack_t current{};
  return internal::RawSyscall(SYS_sigaltstack, 0, &current) == 0 &&
         (current.ss_flags & SS_ONSTACK) != 0;
}

AddressRange BoundsFromMemoryMap() {
  const AddressRange other = OtherThreadBounds();
  // In the child of a fork, the thread's id is the process's even if it runs on a thread's stack.
  // But the main thread's descriptor may share a mapping with its alternate signal stack.
  const bool is_main = gettid() == getpid() &&
                       (!other.Contains(internal::AddressInThisFrame()) || IsOnSignalStack());
  return is_main ? MainThreadBounds() : other;
}

}  // namespace

ThreadStacks& ThisThreadStacks() {
  if (this_thread.bounds_from != ThreadState::BoundsFrom::kThreadLibrary) {
    if (const AddressRange bounds = BoundsFromThreadLibrary(); bounds.size != 0) {
      this_thread.stacks.own.bounds = bounds;
      this_thread.bounds_from = ThreadState::BoundsFrom::kThreadLibrary;
    }
  }
  if (this_thread.self == Address()) {
    this_thread.self = Address::Of(&this_thread);
    if (const auto notify = internal::on_thread_published.load()) notify(this_thread);
  }
  return this_thread.stacks;
}

ThreadStacks& internal::ThisThreadStacksAsTheyAre() { return this_thread.stacks; }

Address internal::ThreadPointerOf(const ThreadStacks& stacks) {
  return Address::Of(&stacks) - offset_of_stacks;
}

ptrdiff_t internal::PlaceOfPublishedThreads() {
  return static_cast<ptrdiff_t>(Address::Of(&this_thread) -
                                Address::Of(__builtin_thread_pointer()));
}

Address internal::FindPublishedThread(Address thread_pointer, ptrdiff_t place,
                                      const std::function<Address(Address)>& /*read_word*/) {
  return thread_pointer + place;
}

const ThreadStacks& internal::ThisThreadStacksWithoutLocks() {
  if (this_thread.bounds_from == ThreadState::BoundsFrom::kNowhere) {
    this_thread.stacks.own.bounds = BoundsFromMemoryMap();
    this_thread.bounds_from = ThreadState::BoundsFrom::kMemoryMap;
  }
  return this_thread.stacks;
}

}  // namespace vmp
