#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "codemap/internal/own_work.h"
#include "vm_profiler/platform/thread_stacks.h"

extern "C" void* __libc_stack_end;  // NOLINT(bugprone-reserved-identifier)

namespace vmp {
namespace {

// It has no destructor, so it stays usable while the thread's other locals are destroyed.
struct ThreadState {
  enum class BoundsFrom : uint8_t { kNowhere, kMemoryMap, kThreadLibrary };

  ThreadStacks stacks;
  BoundsFrom bounds_from = BoundsFrom::kNowhere;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState this_thread;

// With no stack limit, the main thread's bounds reach down to whatever is mapped next, which may
// grow into them.
AddressRange BoundsBelow(Address top, size_t size) {
  constexpr size_t kMaxSize = size_t{4} << 30;
  const size_t believed = std::min(size, kMaxSize);
  return {top - believed, believed};
}

// Empty if the system will not say, and then walks end with kUnknownStack.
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

struct FoundMapping {
  AddressRange range;
  Address end_of_previous;
};

// Each line begins "start-end ". Raw system calls, since the usual ones are cancellation points.
FoundMapping FindMapping(Address address) {
  const auto file = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  FoundMapping found;
  std::array<uintptr_t, 3> fields{};  // The last one takes the rest of the line.
  size_t field = 0;
  std::array<char, 512> block;
  for (int64_t size = 0;
       found.range.size == 0 && (size = syscall(SYS_read, file, block.data(), block.size())) > 0;) {
    for (const char byte : std::string_view(block.data(), static_cast<size_t>(size))) {
      if (byte == '\n') {
        const AddressRange range{Address(fields[0]), fields[1] - fields[0]};
        if (range.Contains(address)) found.range = range;
        if (range.end() <= address) found.end_of_previous = range.end();
        fields = {};
        field = 0;
      } else if (byte == '-' || byte == ' ') {
        field = std::min<size_t>(field + 1, 2);
      } else {
        fields[field] =
            fields[field] * 16 + static_cast<uintptr_t>(byte <= '9' ? byte - '0' : byte - 'a' + 10);
      }
    }
  }
  syscall(SYS_close, file);
  return found;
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

AddressRange BoundsFromMemoryMap() {
  const AddressRange other = OtherThreadBounds();
  // The child of a fork has the process's id, whichever thread it was.
  const bool is_main = gettid() == getpid() && !other.Contains(internal::AddressInThisFrame());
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
  return this_thread.stacks;
}

const ThreadStacks& internal::ThisThreadStacksWithoutLocks() {
  if (this_thread.bounds_from == ThreadState::BoundsFrom::kNowhere) {
    this_thread.stacks.own.bounds = BoundsFromMemoryMap();
    this_thread.bounds_from = ThreadState::BoundsFrom::kMemoryMap;
  }
  return this_thread.stacks;
}

}  // namespace vmp
