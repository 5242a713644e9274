// MinGW emulates thread_local with malloc, and neither another thread nor another process can find
// such a variable. So a thread's state hangs from a TLS slot of the system's.
#include "vm_profiler/os/thread_stacks_windows.h"

#include "vm_profiler/os/interrupts.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/threads_windows.h"

namespace vmp {
namespace {

using namespace internal;

// A record is never freed, since code that runs as its thread exits may still use it. Another
// thread takes it over once that one is gone.
//
// Invariant: records are only ever added to the list, each in one store. Whoever takes the handle
// out of `exiting_thread` has the record to itself until it puts that back, or reuses the record.
struct Record : ThreadState {
  std::atomic<HANDLE> exiting_thread{nullptr};
  Record* next = nullptr;
};

constinit std::atomic<Record*> records{nullptr};
constinit DWORD slot = TLS_OUT_OF_INDEXES;
constinit ThreadExitHook* exit_hook = nullptr;

void OnThreadExit(void* record) {
  static_cast<Record*>(record)->exiting_thread =
      OpenThread(SYNCHRONIZE, FALSE, GetCurrentThreadId());
}

// This runs before any of the host's static constructors, which may already use the library.
[[gnu::constructor(101)]] void OnLoad() {
  PinThisLibrary();
  slot = TlsAlloc();
  exit_hook = new ThreadExitHook(OnThreadExit);
}

// It takes pages from the system, because a crash handler may not trust the heap.
Record* TakeRecord() {
  for (Record* record = records; record != nullptr; record = record->next) {
    HANDLE thread = record->exiting_thread.exchange(nullptr);
    if (thread == nullptr) continue;
    if (HasEnded(thread)) {
      CloseHandle(thread);
      return record;
    }
    record->exiting_thread = thread;
  }
  void* const pages = Mapping::TryAnonymous(sizeof(Record)).Release().data();
  if (pages == nullptr) return nullptr;
  auto* record = new (pages) Record;
  record->next = records;
  while (!records.compare_exchange_weak(record->next, record)) {
  }
  return record;
}

ThreadState& ThisThreadState() {
  const ScopedLastError keep;
  if (void* known = TlsGetValue(slot)) return *static_cast<Record*>(known);

  Record* const record = slot != TLS_OUT_OF_INDEXES ? TakeRecord() : nullptr;
  if (record == nullptr) {
    // With no bounds, this thread's walks end in kUnknownStack.
    static constinit thread_local ThreadState unpublished;
    return unpublished;
  }
  ThreadState& state = *std::construct_at<ThreadState>(record);
  state.teb = teb::This();
  state.serial = SerialOf(GetCurrentThread());
  state.stacks.own.bounds = teb::StackOf(state.teb, ReadOwnWord);
  TlsSetValue(slot, record);
  (void)exit_hook->SetForThisThread(record);
  return state;
}

}  // namespace

ThreadStacks& ThisThreadStacks() {
  ThreadState& state = ThisThreadState();
  if (state.self == Address()) {
    state.self = Address::Of(&state);
    if (const auto notify = on_thread_published.load()) notify(state);
  }
  return state.stacks;
}

ThreadStacks& internal::ThisThreadStacksAsTheyAre() { return ThisThreadState().stacks; }
const ThreadStacks& internal::ThisThreadStacksWithoutLocks() { return ThisThreadState().stacks; }
uint64_t internal::ThisThreadSerial() { return ThisThreadState().serial; }

AddressRange internal::ThisThreadSignalStack() {
  const AddressRange fiber = teb::StackOf(teb::This(), ReadOwnWord);
  const bool is_declared = ThisThreadState().stacks.current().bounds.Overlaps(fiber);
  return !is_declared && fiber.Contains(AddressInThisFrame()) ? fiber : AddressRange();
}

Address internal::ThreadPointerOf(const ThreadStacks& stacks) {
  static_assert(offsetof(PublishedThread, stacks) == 0);
  return static_cast<const ThreadState*>(reinterpret_cast<const PublishedThread*>(&stacks))->teb;
}

// The place is the slot's number plus one.
ptrdiff_t internal::PlaceOfPublishedThreads() { return ptrdiff_t{slot} + 1; }

Address internal::FindPublishedThread(Address thread_pointer, ptrdiff_t place,
                                      const std::function<Address(Address)>& read_word_or_zero) {
  const ptrdiff_t index = place - 1;
  if (index < TLS_MINIMUM_AVAILABLE)
    return read_word_or_zero(thread_pointer + teb::kTlsSlots + index * kWordSize);
  const Address more = read_word_or_zero(thread_pointer + teb::kMoreTlsSlots);
  if (more == Address()) return {};
  return read_word_or_zero(more + (index - TLS_MINIMUM_AVAILABLE) * kWordSize);
}

// An exiting thread frees its further slots before it clears the pointer to them, so what they hold
// is believed only if it leads back to the thread.
const ThreadState* internal::StateOfSuspendedThread(Address teb) {
  if (slot == TLS_OUT_OF_INDEXES) return nullptr;
  const auto read_word = [](Address word) {
    return ReadableSize({word, kWordSize}) == kWordSize ? ReadOwnWord(word) : Address();
  };
  const Address found = FindPublishedThread(teb, PlaceOfPublishedThreads(), read_word);
  const auto* state = found.As<const ThreadState>();
  return state != nullptr && read_word(Address::Of(&state->teb)) == teb ? state : nullptr;
}

}  // namespace vmp
